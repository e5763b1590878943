#pragma once

#include <optional>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/config/options.h"
#include "stoker/data/dataset.h"
#include "stoker/data/splits.h"
#include "stoker/formats/encoding.h"

namespace stoker {

/// The files of one split: a source and a target side, or a table. In a recipe, a plain path means a table.
struct PairFiles {
  static constexpr auto kShorthand = "tsv";

  std::vector<fs::path> source;
  std::vector<fs::path> target;
  std::vector<fs::path> tsv;

  void describe(Fields& fields);
};

struct ParallelTextOptions {
  using Kind = DataSource;
  static constexpr auto kName = "parallel_text";
  static constexpr auto kHelp =
      "Sentences and their translations: two files with one sentence on each line, or one table";

  PairFiles train;
  std::optional<PairFiles> eval;
  std::optional<PairFiles> test;
  std::vector<std::string> columns{"1", "2"};
  Encoding encoding = Encoding::of_data();
  std::optional<fs::path> vocab;
  int64_t vocab_size = 8000;
  int64_t min_length = 1;
  int64_t max_length = 256;
  std::optional<double> max_ratio;
  SplitOptions splits;

  void describe(Fields& fields);
  void complete() const;
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
