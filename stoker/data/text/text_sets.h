#pragma once

#include "stoker/data/text/text_source.h"

namespace stoker {

inline constexpr int64_t kMaxTokens = 65536;

struct BertRecordsOptions : TextSetOptions {
  static constexpr auto kName = "bert_records";
  static constexpr auto kHelp = "TFRecord files of masked sentence pairs, as BERT's own scripts write them";

  std::optional<fs::path> schema;

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct TextCorpusOptions : TextSetOptions {
  static constexpr auto kName = "text_corpus";
  static constexpr auto kHelp =
      "Raw text with blank lines between documents. For BERT, sentence pairs and masks are drawn again for each epoch. "
      "For a "
      "language model, the documents are packed into windows";

  int64_t max_length = 128;
  double masked_share = 0.15;
  Encoding encoding = Encoding::of_data();

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct TextTableOptions : TextSetOptions {
  static constexpr auto kName = "text_table";
  static constexpr auto kHelp = "Labelled sentences or sentence pairs in a CSV, TSV, JSON or Parquet table";

  std::vector<std::string> text{"text"};
  std::string label = "label";
  std::vector<std::string> classes;
  int64_t max_length = 128;
  Encoding encoding = Encoding::of_data();

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
