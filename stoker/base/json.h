#pragma once

#include <nlohmann/json.hpp>

namespace stoker {

/// Keeps keys in the order written, so that our files read well.
using Json = nlohmann::ordered_json;

}  // namespace stoker
