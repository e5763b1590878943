#pragma once

#include <filesystem>

namespace stoker::test {

/// Returns the folder of the source code that the tests were built from.
std::filesystem::path checkout();

}  // namespace stoker::test
