#pragma once

#include <string_view>

namespace stoker {

/// Returns Stoker's version, such as "0.2.0".
std::string_view version();

}  // namespace stoker
