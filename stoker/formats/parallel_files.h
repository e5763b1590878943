#pragma once

#include <functional>
#include <string>

#include "stoker/formats/tables/table.h"

/// Sentences and their translations, from files of any size. Pairs with two blank sides are left out.
namespace stoker {

struct SentencePair {
  std::string source;
  std::string target;
  int64_t line = 0;
};

using PairHandler = std::function<void(const SentencePair&)>;

/// Pairs line n of one file with line n of the other. Blank lines at the end aside, they must have equally many.
void read_aligned_files(const fs::path& source, const fs::path& target, const Encoding& encoding,
                        const PairHandler& handle);

/// Reads a pair from each row of a table. `request` names the source's column and then the target's.
void read_pair_table(const fs::path& path, const TableRequest& request, const PairHandler& handle);

}  // namespace stoker
