#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/data/classes.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/tables/columns.h"
#include "stoker/formats/tables/table.h"

namespace stoker {
namespace {

/// The rows of one split's files. The cells of a row are its texts, followed by its label.
struct LabelledRows {
  std::vector<TableRow> all;
  LabelCounts labels;
  fs::path first_file;

  LabelledRows(const std::vector<fs::path>& files, const TextTableOptions& options, TableRequest::Rules rules)
      : first_file(files.front()) {
    TableRequest request{.columns = options.text, .encoding = options.encoding, .rules = rules};
    request.columns.push_back(options.label);
    for (const fs::path& file : files) {
      const size_t first_row = all.size();
      read_table(file, request, [&](TableRow row) {
        LabelCount& count = labels[row.cells.back()];
        if (count.samples++ == 0) count.first_place = fmt::format("{}:{}", file.string(), row.line);
        count.may_be_heading |= all.size() == first_row && numbered_column(options.label);
        all.push_back(std::move(row));
      });
    }
  }

  void refuse_empty_labels(const std::string& column) const {
    for (const auto& [label, count] : labels) {
      if (visible_form(label).empty())
        throw InputError("{}: {} is empty; fill it in, or remove the row", count.first_place, column);
    }
  }
};

class TableSamples final : public TextSamples {
 public:
  TableSamples(LabelledRows rows, const TextSchema& schema, const TextTableOptions& options) : labels_{schema.classes} {
    rows.refuse_empty_labels(options.label);
    const ClassList classes(schema.classes);
    std::map<std::string, int64_t> numbers;
    for (const auto& [label, count] : rows.labels) {
      const std::optional<int64_t> number = classes.find(label);
      if (!number) {
        throw InputError("{}: the label {} is not {}; {}", count.first_place, label,
                         options.classes.empty() ? "in the training data" : "in data.classes",
                         suggest(label, schema.classes));
      }
      numbers[label] = *number;
    }
    rows_ = std::move(rows.all);
    for (const TableRow& row : rows_) add_sample(row, numbers.at(row.cells.back()), schema);
    check_texts(rows.first_file, schema, options.text);
  }

  int64_t size() const override { return std::ssize(samples_); }
  TokenSample get(const Slot& slot) const override { return samples_[static_cast<size_t>(slot.index)]; }
  std::string fingerprint() const override { return checksum_.hex(); }
  Labels labels() const override { return labels_; }

  Json preview(int64_t index) const override {
    const std::vector<std::string>& cells = rows_[static_cast<size_t>(index)].cells;
    return {{"text", fmt::format("{:.400}", fmt::format("{}", fmt::join(cells.begin(), cells.end() - 1, " | ")))}};
  }

 private:
  void add_sample(const TableRow& row, int64_t label, const TextSchema& schema) {
    std::vector<std::vector<int32_t>> texts;
    for (const std::string& text : std::span(row.cells).first(row.cells.size() - 1)) {
      const std::vector<int32_t>& ids = texts.emplace_back(schema.encode(text));
      empty_texts_.at(texts.size() - 1) += ids.empty() ? 1 : 0;
      tokens_ += std::ssize(ids);
      unknown_tokens_ += std::ranges::count(ids, schema.tokenizer->special().unknown);
    }
    TokenSample& sample = samples_.emplace_back(TokenSample::of(texts, *schema.tokenizer, schema.max_length));
    sample.label = labels_.of_samples.emplace_back(label);
    checksum_.add({reinterpret_cast<const char*>(sample.ids.data()), sizeof(int32_t) * sample.ids.size()})
        .add(schema.classes[static_cast<size_t>(label)]);
  }

  void check_texts(const fs::path& file, const TextSchema& schema, const std::vector<std::string>& columns) const {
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

  std::vector<TableRow> rows_;
  std::vector<TokenSample> samples_;
  Labels labels_;
  Crc32c checksum_;
  std::array<int64_t, 2> empty_texts_{};
  int64_t tokens_ = 0;
  int64_t unknown_tokens_ = 0;
};

/// Reads the test split. Throws `Unlabelled` for a competition's test file, which has no label column, or has the same
/// placeholder, such as -1, in every row.
std::shared_ptr<const TextSamples> read_test(const std::vector<fs::path>& files, const TextSchema& schema,
                                             const TextTableOptions& options, TableRequest::Rules rules) {
  try {
    LabelledRows rows(files, options, rules);
    if (rows.labels.size() == 1 && !ClassList(schema.classes).find(rows.labels.begin()->first))
      throw Unlabelled("{} has no labels: {} is {:?} in every row", files.front().string(), options.label,
                       rows.labels.begin()->first);
    return std::make_shared<TableSamples>(std::move(rows), schema, options);
  } catch (const MissingColumn&) {
    read_table(files.front(), {options.text, options.encoding},
               [](const TableRow& /*row*/) {});  // Throws if the text column is missing too.
    throw Unlabelled("{} has no labels: there is no column {}", files.front().string(), options.label);
  }
}

}  // namespace

void TextTableOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("text", text,
             "The column with the text, or two columns for sentence pairs. Give a name, or a number counted from 1 if "
             "the file has no heading");
  fields.add("label", label,
             "The column with the class. Give a name, or a number counted from 1 if the file has no heading");
  describe_classes(fields, classes);
  fields.add("max_length", max_length, "The maximum number of tokens in a sample; longer samples are truncated")
      .at_least(8)
      .at_most(kMaxTokens);
  describe_encoding(fields, encoding);
}

std::unique_ptr<DataSource> TextTableOptions::build(const DataSource::Context& context) const {
  if (text.empty() || text.size() > 2) throw OptionError("text", "must name one column or two; got {}", text.size());
  if (std::ranges::count(text, fold_case(label), fold_case) > 0)
    throw OptionError("label", "must be another column than data.text; both are {}", label);
  TextSchema schema{.tokenizer = tokenizer(context),
                    .max_length = max_length,
                    .segments = std::ssize(text),
                    .uses_nfc = !began_in_format_1(context.saved)};
  if (const std::optional<ClassList> known = known_classes(classes, context)) schema.classes = known->names();

  const bool reads_as_format_1 = began_in_format_1(context.saved) && !context.skips_training;
  const auto rules = reads_as_format_1 ? TableRequest::Rules::kFormat1Texts : TableRequest::Rules::kCurrent;
  const auto read = [&](const std::vector<fs::path>& files) {
    LabelledRows rows(files, *this, rules);
    if (schema.classes.empty() && !rows.all.empty()) {
      rows.refuse_empty_labels(label);
      schema.classes = classes_of_column(rows.labels, label).names();
    }
    return std::make_shared<TableSamples>(std::move(rows), schema, *this);
  };
  SplitParts parts{read_training(read, context), read_split(Split::kEval, read)};
  if (context.saved.contains("class_counts"))
    schema.class_counts = context.saved["class_counts"].get<std::vector<int64_t>>();
  if (!test.empty()) {
    parts.read_test = [options = *this, schema, rules] {
      return options.read_split(
          Split::kTest, [&](const std::vector<fs::path>& files) { return read_test(files, schema, options, rules); });
    };
  }
  return make_split_source(schema.json(), parts, splits, context);
}

}  // namespace stoker
