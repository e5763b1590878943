#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/checksum.h"

namespace stoker {
namespace {

class TableSamples final : public SplitPart {
 public:
  TableSamples(LabelledRows rows, const TextSchema& schema, LabelReader& reader)
      : rows_(std::move(rows)),
        labels_(reader.read(rows_)),
        texts_(reader.columns().inputs.size()),
        are_separate_(schema.target == Target::kEmbedding) {
    for (const TableRow& row : rows_.all) {
      add_sample(row, schema);
      if (schema.target == Target::kClass)
        checksum_.add(reader.classes()[static_cast<size_t>(labels_.strata.of_samples[samples_.size() - 1])]);
    }
    if (labels_.values.dim() == 2)
      checksum_.add({static_cast<const char*>(labels_.values.data_ptr()), labels_.values.nbytes()});
    check_texts(schema, reader.columns().inputs);
  }

  int64_t size() const override { return std::ssize(samples_); }
  int64_t tokens(int64_t index) const override { return std::ssize(samples_[static_cast<size_t>(index)].ids); }
  std::string fingerprint() const override { return checksum_.hex(); }
  Labels labels() const override { return labels_.strata; }
  Json summarize(const Subset& trained) const override { return labels_.summarize(trained); }

  Batch load(std::span<const Slot> slots) const override {
    std::vector<TokenSample> samples;
    std::vector<int64_t> indices;
    for (const Slot& slot : slots) samples.push_back(samples_[static_cast<size_t>(indices.emplace_back(slot.index))]);
    Batch batch = collate(samples, are_separate_ ? static_cast<int64_t>(texts_) : 0);
    std::ranges::find(batch.tensors, "labels", &NamedTensors::value_type::first)->second =
        labels_.values.index_select(0, at::tensor(indices, at::kLong));
    return batch;
  }

  Json preview(int64_t index) const override {
    const auto row = static_cast<size_t>(index);
    std::vector<std::string> texts;
    for (const std::string& text : std::span(rows_.all[row].cells).first(texts_))
      texts.push_back(fmt::format("{:.400}", text));
    Json shown = {{"text", fmt::format("{}", fmt::join(texts, " | "))}, {"place", rows_.place(row)}};
    if (are_separate_) shown["texts"] = texts;
    return shown;
  }

 private:
  void add_sample(const TableRow& row, const TextSchema& schema) {
    std::vector<std::vector<int32_t>> texts;
    for (const std::string& text : std::span(row.cells).first(texts_)) {
      const std::vector<int32_t>& ids = texts.emplace_back(schema.encode(text));
      empty_texts_.at(texts.size() - 1) += ids.empty() ? 1 : 0;
      tokens_ += std::ssize(ids);
      unknown_tokens_ += std::ranges::count(ids, schema.tokenizer->special().unknown);
    }
    const TokenSample& sample = samples_.emplace_back(
        (are_separate_ ? TokenSample::of_separate : TokenSample::of)(texts, *schema.tokenizer, schema.max_length));
    checksum_.add({reinterpret_cast<const char*>(sample.ids.data()), sizeof(int32_t) * sample.ids.size()});
  }

  void check_texts(const TextSchema& schema, const std::vector<std::string>& columns) const {
    const fs::path& file = rows_.files.front();
    for (size_t i = 0; i < columns.size(); ++i) {
      const int64_t empty = empty_texts_.at(i);
      const std::string message = fmt::format("{}: {} is empty in {} of the {} rows", file.string(), columns[i],
                                              format_count(empty), format_count(size()));
      // A second text, such as a title, may often be absent.
      if (empty > 0 && (columns.size() == 1 ? 2 * empty > size() : empty == size()))
        throw InputError("{}; set data.text to the column that holds the text", message);
      if (empty > 0) log::info("{}", message);
    }
    refuse_unknown_text(tokens_, unknown_tokens_, file);
    if (const auto cut = std::ranges::count(samples_, true, &TokenSample::is_cut); cut > 0)
      log::warn("{} of the {} rows of {} are cut to data.max_length, {} tokens", cut, size(), file.string(),
                schema.max_length);
  }

  LabelledRows rows_;
  TableLabels labels_;
  size_t texts_;
  bool are_separate_;
  std::vector<TokenSample> samples_;
  Crc32c checksum_;
  std::array<int64_t, 3> empty_texts_{};
  int64_t tokens_ = 0;
  int64_t unknown_tokens_ = 0;
};

void check_text_count(size_t count, Target target) {
  if (target == Target::kEmbedding && (count < 2 || count > 3))
    throw OptionError("text", "must name two columns of texts that match, and optionally a third that does not; got {}",
                      count);
  if (target != Target::kEmbedding && count > 2)
    throw OptionError("text", "must name one column or two; got {}", count);
}

}  // namespace

void TextTableOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add(
      "text", text,
      "The column with the text, two columns for sentence pairs, or two or three for text_embedding. Give a name, or a "
      "number counted from 1 if the file has no heading. auto chooses by the table's contents");
  labels.describe(fields);
  fields.add("max_length", max_length, "The maximum number of tokens in a sample; longer samples are truncated")
      .at_least(8)
      .at_most(kMaxTokens);
  describe_encoding(fields, encoding);
}

std::unique_ptr<DataSource> TextTableOptions::build(const DataSource::Context& context) const {
  const TableColumns columns = TableColumns{text.names, labels.label.names}.completed(
      TableColumns::Inputs::kTexts, [&] { return first_file(context); }, encoding, context);
  check_text_count(columns.inputs.size(), context.target);
  LabelReader reader(labels, columns, context);
  const TextSchema schema{.tokenizer = tokenizer(context),
                          .max_length = max_length,
                          .segments = std::ssize(columns.inputs),
                          .uses_nfc = !began_in_format_1(context.saved),
                          .target = context.target};
  TableRequest request = reader.request(encoding);
  if (began_in_format_1(context.saved) && !context.skips_training) request.rules = TableRequest::Rules::kFormat1Texts;

  const auto read = [&](const std::vector<fs::path>& files) {
    return std::make_shared<TableSamples>(LabelledRows(files, request), schema, reader);
  };
  SplitParts parts{read_training(read, context), read_split(Split::kEval, read)};
  if (!test.empty()) {
    parts.read_test = [options = *this, schema, request, reader]() mutable {
      return options.read_split(Split::kTest, [&](const std::vector<fs::path>& files) {
        return std::make_shared<TableSamples>(reader.read_test_rows(files, request), schema, reader);
      });
    };
  }
  Json described = schema.json();
  described.update(reader.schema());
  return make_split_source(described, parts, splits, context);
}

}  // namespace stoker
