#include <algorithm>
#include <cmath>
#include <map>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/table_file.h"

namespace stoker {
namespace {

constexpr size_t kMostClasses = 100'000;

/// One spelling for what spreadsheets and data frames write in several: 1.0 and 1, TRUE and true.
std::string usual_spelling(std::string_view cell) {
  std::string label(trim(cell));
  if (const std::string lower = lowercase(label); lower == "true" || lower == "false") return lower;
  const size_t point = label.find_first_not_of("-0123456789");
  if (point > 0 && point < label.size() && (label[point] == '.' || label[point] == ',') &&
      label.find_first_not_of('0', point + 1) == std::string::npos)
    label.erase(point);
  return label;
}

/// Its rows have the texts, and then the label.
class Table final : public TextSamples {
 public:
  /// The first table to be read settles the schema's classes.
  Table(const std::vector<fs::path>& files, std::vector<std::string> columns, const std::string& label,
        TextSchema& schema) {
    columns.push_back(label);
    std::vector<const fs::path*> origins;
    for (const fs::path& file : files) {
      for (TableRow& row : read_table(file, columns)) {
        row.cells.back() = usual_spelling(row.cells.back());
        if (row.cells.back().empty())
          throw InputError("{}:{}: {} is empty; fill it in, or remove the row", file.string(), row.line, label);
        rows_.push_back(std::move(row));
      }
      origins.resize(rows_.size(), &file);
    }
    const bool is_first = schema.classes.empty();
    if (is_first && !rows_.empty()) schema.classes = classes(label);
    schema.class_counts.resize(schema.classes.size());

    std::map<std::string, int64_t> numbers;
    for (const std::string& name : schema.classes) numbers.emplace(name, numbers.size());
    for (size_t i = 0; i < rows_.size(); ++i) {
      const std::string& name = rows_[i].cells.back();
      if (!numbers.contains(name)) {
        throw InputError("{}:{}: the label {} is not in the training data; {}", origins[i]->string(), rows_[i].line,
                         name, suggest(name, schema.classes));
      }
      add_sample(rows_[i], numbers[name], schema);
      if (is_first) ++schema.class_counts[static_cast<size_t>(numbers[name])];
    }
    if (const auto cut = std::ranges::count(samples_, true, &TokenSample::is_cut); cut > 0)
      log::warn("{} of the {} rows of {} are cut to data.max_length, {} tokens", cut, rows_.size(),
                files.front().string(), schema.max_length);
  }

  int64_t size() const override { return std::ssize(samples_); }
  TokenSample get(const Slot& slot) const override { return samples_[static_cast<size_t>(slot.index)]; }
  std::string fingerprint() const override { return checksum_.hex(); }

  Json preview(int64_t index) const override {
    const std::vector<std::string>& cells = rows_[static_cast<size_t>(index)].cells;
    return {{"text", fmt::format("{:.400}", fmt::format("{}", fmt::join(cells.begin(), cells.end() - 1, " | ")))}};
  }

 private:
  /// Numbers by value, and then other names by their bytes.
  std::vector<std::string> classes(const std::string& column) const {
    std::map<std::string, int64_t> seen;
    for (const TableRow& row : rows_) ++seen[row.cells.back()];
    if (seen.size() < 2 || seen.size() > kMostClasses)
      throw OptionError("label", "must be a column with 2 to {} different values; {} has {}", kMostClasses, column,
                        seen.size());
    std::vector<std::string> names;
    std::vector<std::string> lone;
    for (const auto& [name, count] : seen) {
      names.push_back(name);
      if (count == 1 && lone.size() < 5) lone.push_back(name);
    }
    if (!lone.empty()) log::warn("some labels have just one row; is each a class? {}", fmt::join(lone, ", "));
    std::ranges::stable_sort(names, {}, [](const std::string& name) { return parse_number(name).value_or(HUGE_VAL); });
    return names;
  }

  void add_sample(const TableRow& row, int64_t label, const TextSchema& schema) {
    std::vector<std::vector<int32_t>> texts;
    for (const std::string& text : std::span(row.cells).first(row.cells.size() - 1))
      texts.push_back(schema.tokenizer->encode(text));
    TokenSample& sample = samples_.emplace_back(TokenSample::of(texts, *schema.tokenizer, schema.max_length));
    sample.label = label;
    checksum_.add({reinterpret_cast<const char*>(sample.ids.data()), sizeof(int32_t) * sample.ids.size()})
        .add(row.cells.back());
  }

  std::vector<TableRow> rows_;
  std::vector<TokenSample> samples_;
  Crc32c checksum_;
};

}  // namespace

void TextTableOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("text", text, "The column with the text, or two for pairs");
  fields.add("label", label, "The column with the class");
  fields.add("max_length", max_length, "Longer samples are cut to this many tokens").at_least(8).at_most(kMaxTokens);
}

std::unique_ptr<DataSource> TextTableOptions::build(const DataSource::Context& context) const {
  if (text.empty() || text.size() > 2) throw OptionError("text", "must name one column or two; got {}", text.size());
  TextSchema schema{tokenizer(context), max_length, std::ssize(text)};
  return make_source(
      schema, [&](const std::vector<fs::path>& files) { return std::make_shared<Table>(files, text, label, schema); });
}

}  // namespace stoker
