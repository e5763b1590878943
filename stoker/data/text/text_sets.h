#pragma once

#include "stoker/data/table_labels.h"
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
      "For a language model, the documents are packed into windows";

  int64_t max_length = 128;
  double masked_share = 0.15;
  Encoding encoding = Encoding::of_data();

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct TextTableOptions : TextSetOptions {
  static constexpr auto kName = "text_table";
  static constexpr auto kHelp =
      "Texts with their labels or numbers, or texts that match, in a CSV, TSV, JSON or Parquet table";

  Columns text{{"text"}, /*is_bare=*/false};
  TableLabelOptions labels{.label = {{"label"}}};
  int64_t max_length = 128;
  Encoding encoding = Encoding::of_data();

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct TaggedTextOptions : TextSetOptions {
  static constexpr auto kName = "tagged_text";
  static constexpr auto kHelp = "Sentences with a tag for each word, in CoNLL's columns or as lists in JSON Lines";

  std::optional<std::string> text;
  std::optional<std::string> label;
  std::vector<std::string> classes;
  int64_t max_length = 256;
  Encoding encoding = Encoding::of_data();

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
