#pragma once

#include <map>
#include <string>
#include <vector>

namespace stoker::test {

/// Returns a Parquet file with these columns of text, written by Arrow with one row in each row group.
std::string parquet(const std::map<std::string, std::vector<std::string>>& columns);

}  // namespace stoker::test
