#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/data/text/parallel_text.h"
#include "stoker/formats/parallel_files.h"

namespace stoker {

/// The files of one split of parallel text: either tables, or source files and the same number of target files.
class PairCorpus {
 public:
  /// Finds the files. `key` is the option that errors name.
  PairCorpus(const PairFiles& given, TableRequest request, const std::string& key);

  /// Returns the tables, or the source files followed by the target files.
  const std::vector<fs::path>& files() const { return files_; }
  /// Returns everything besides the files that determines which pairs are read, for use in a cache key.
  std::string settings() const;
  /// Calls `handle` for each pair in order, with the table or source file that it comes from.
  void read(const std::function<void(const SentencePair&, const fs::path& file)>& handle) const;

 private:
  void check_pairing(const std::string& key) const;

  bool is_table_;
  std::vector<fs::path> files_;
  TableRequest request_;
};

/// Returns the training files without those of the other splits. See `without_other_splits`.
PairFiles training_files(const ParallelTextOptions& options, const DataSource::Context& context);

/// Throws if the columns are given by number, and the headings of two tables have the languages in opposite orders.
void check_column_order(const ParallelTextOptions& options);

}  // namespace stoker
