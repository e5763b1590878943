#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stoker::test {

/// By name, functions that hand some bytes to the parsers that we wrote. All that one may throw is an `InputError`.
const std::map<std::string, void (*)(std::string_view)>& fuzz_targets();

}  // namespace stoker::test
