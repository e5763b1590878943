#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stoker {

/// Text files that the build puts inside the library, by their paths in the source tree.
const std::map<std::string, std::string_view>& embedded_files();

}  // namespace stoker
