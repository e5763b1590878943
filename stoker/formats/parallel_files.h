#pragma once

#include <functional>
#include <string>

#include "stoker/formats/tables/table.h"

/// These functions read sentences and their translations from files of any size. They skip pairs in which both sides
/// are blank.
namespace stoker {

struct SentencePair {
  std::string source;
  std::string target;
  int64_t line = 0;
};

using PairHandler = std::function<void(const SentencePair&)>;

/// Pairs line n of `source` with line n of `target`. The files must have equally many lines, not counting blank lines
/// at the end.
void read_aligned_files(const fs::path& source, const fs::path& target, const Encoding& encoding,
                        const PairHandler& handle);

/// Reads a pair from each row of a table. `request` names the source's column and then the target's.
void read_pair_table(const fs::path& path, const TableRequest& request, const PairHandler& handle);

}  // namespace stoker
