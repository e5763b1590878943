#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/data/text/parallel_text.h"
#include "stoker/formats/parallel_files.h"

namespace stoker {

/// The files of one split of parallel text: tables, or sources and as many targets.
class PairCorpus {
 public:
  /// Finds the files. `key` is the option that errors blame.
  PairCorpus(const PairFiles& given, TableRequest request, const std::string& key);

  /// The tables, or the sources and then the targets.
  const std::vector<fs::path>& files() const { return files_; }
  /// All else that decides which pairs are read, for a cache's key.
  std::string settings() const;
  void read(const std::function<void(const SentencePair&, const fs::path& file)>& handle) const;

 private:
  void check_pairing(const std::string& key) const;

  bool is_table_;
  std::vector<fs::path> files_;
  TableRequest request_;
};

/// Returns the training files without those of the other splits; see `without_other_splits`.
PairFiles training_files(const ParallelTextOptions& options, const DataSource::Context& context);

/// Refuses tables whose columns are given by number, if their headings have the two languages in opposite orders.
void check_column_order(const ParallelTextOptions& options);

}  // namespace stoker
