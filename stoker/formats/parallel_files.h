#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/base/files.h"

/// Sentences and their translations, from files of any size; see `LineReader`. Pairs with two blank sides are left out.
namespace stoker {

struct SentencePair {
  std::string source;
  std::string target;
  int64_t line = 0;
};

using PairHandler = std::function<void(const SentencePair&)>;

/// Line n of one file goes with line n of the other. Blank lines at the end aside, they must have equally many.
void read_aligned_files(const fs::path& source, const fs::path& target, const PairHandler& handle);

/// A pair on each line, with tabs between cells. `columns` are two numbers from 1, or two names in the first line.
/// All lines must have equally many cells, so that a tab inside a sentence cannot pass for the end of it.
void read_tabbed_file(const fs::path& path, const std::vector<std::string>& columns, const PairHandler& handle);

}  // namespace stoker
