#include "stoker/data/table_labels.h"

#include <algorithm>
#include <set>

#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/tables/columns.h"
#include "stoker/formats/tables/lists.h"

namespace stoker {
namespace {

void count_label(LabelCounts& labels, const std::string& label, const LabelledRows& rows, size_t row) {
  LabelCount& count = labels[label];
  if (count.samples++ == 0) count.first_place = rows.place(row);
}

Labels strata_of(const at::Tensor& groups, int64_t count) {
  const at::Tensor flat = groups.contiguous();
  Labels strata{{}, {flat.data_ptr<int64_t>(), flat.data_ptr<int64_t>() + flat.numel()}};
  for (int64_t i = 0; i < count; ++i) strata.classes.push_back(std::to_string(i));
  return strata;
}

/// Rows without a class are a group of their own.
Labels by_rarest_class(const at::Tensor& flags) {
  const auto [rarity, rarest] = (flags / flags.sum(0).clamp_min(1)).max(1);
  return strata_of(rarest.masked_fill(rarity == 0, flags.size(1)), flags.size(1) + 1);
}

Labels by_decile(const at::Tensor& numbers) {
  const int64_t groups = std::clamp<int64_t>(numbers.size(0) / 10, 1, 10);
  const at::Tensor ranks = numbers.select(1, 0).argsort(/*stable=*/true).argsort();
  return strata_of(at::div(ranks * groups, numbers.size(0), "floor"), groups);
}

/// Returns the value of a cell such as `2.5`, or `2,5` as much of the world writes it. `2,500` could mean either.
std::optional<double> number_in_cell(std::string_view cell) {
  std::string text = visible_form(cell);
  if (text.starts_with("\u2212")) text.replace(0, std::string_view("\u2212").size(), "-");
  const size_t comma = text.find(',');
  if (comma != std::string::npos && (text.size() - comma != 4 || text.starts_with("0,") || text.starts_with("-0,")))
    text[comma] = '.';
  return parse_number(text);
}

/// Where `12,5` is a decimal number, `1.250` may mean 1250.
void refuse_dots_next_to_commas(const LabelledRows& rows, size_t column) {
  const auto first_with = [&](char mark) {
    return std::ranges::find_if(rows.all,
                                [&](const TableRow& row) { return row.cells[column].find(mark) != std::string::npos; });
  };
  const auto dot = first_with('.');
  const auto comma = first_with(',');
  if (dot == rows.all.end() || comma == rows.all.end() || !number_in_cell(comma->cells[column])) return;
  throw InputError(
      "{}: {:.30} has a dot, but {:.30} in the same column has a decimal comma. Write all numbers in one way, without "
      "a separator of thousands",
      rows.place(static_cast<size_t>(dot - rows.all.begin())), dot->cells[column], comma->cells[column]);
}

/// Throws if a file ends in a spreadsheet's row of totals, which would be learned as a huge label. `numbers` is [rows].
/// A few numbers, or those of both signs, may add up to the last one by chance, so they pass.
void refuse_row_of_totals(const LabelledRows& rows, const at::Tensor& numbers) {
  constexpr int64_t kFewestTerms = 5;
  for (int64_t first = 0, last = 0; first < numbers.size(0); first = last + 1) {
    last = std::ranges::upper_bound(rows.file_of_row, rows.file_of_row[first]) - rows.file_of_row.begin() - 1;
    const at::Tensor terms = numbers.slice(0, first, last);
    if (terms.count_nonzero().item<int64_t>() < kFewestTerms || (terms < 0).any().item<bool>()) continue;
    if (at::allclose(terms.sum(), numbers[last], /*rtol=*/1e-4, /*atol=*/0))
      throw InputError("{}: {} is the sum of the numbers above it, so this looks like a row of totals; remove the row",
                       rows.place(static_cast<size_t>(last)), numbers[last].item<double>());
  }
}

/// Throws if labels such as "clear primary" are lists whose separator is a space.
void refuse_spaced_lists(const LabelCounts& labels) {
  std::set<std::string> uses;
  int64_t words = 0;
  for (const auto& [label, count] : labels) {
    for (const std::string& word : split(label, ' ')) {
      ++words;
      uses.insert(word);
    }
  }
  if (words <= 2 * std::ssize(uses) && labels.size() <= uses.size()) return;
  const auto& [example, count] =
      *std::ranges::find_if(labels, [](const auto& label) { return label.first.find(' ') != std::string::npos; });
  throw InputError(
      R"({}: {} may be several labels. If spaces separate them, set "data.separator=' '". If it is one class, set data.separator=',')",
      count.first_place, example);
}

}  // namespace

LabelledRows::LabelledRows(std::vector<fs::path> tables, const TableRequest& request) : files(std::move(tables)) {
  for (size_t file = 0; file < files.size(); ++file) {
    read_table(files[file], request, [&](TableRow row) { all.push_back(std::move(row)); });
    file_of_row.resize(all.size(), file);
  }
}

Json TableLabels::summarize(const Subset& trained) const {
  if (strata.classes.empty() || trained.size() == 0) return Json::object();
  if (values.dim() == 1) return {{"class_counts", count_classes(trained, strata)}};
  const at::Tensor own = values.index_select(0, at::tensor(trained.indices()));
  if (values.scalar_type() == at::kFloat) {
    return {{"class_counts", whole_numbers(to_doubles(own.sum(0, /*keepdim=*/false, at::kDouble)))},
            {"samples", trained.size()}};
  }
  const at::Tensor deviations = (own - own.mean(0)).square().mean(0).sqrt();
  return {
      {"target_scale", TargetScale{to_doubles(own.mean(0)), to_doubles(deviations.masked_fill(deviations == 0, 1))}}};
}

void TableLabelOptions::describe(Fields& fields) {
  fields.add(
      "label", label,
      "The column with the labels. Give a name, or a number counted from 1 if the file has no heading. Regression "
      "and task.multi_label also take several columns. auto chooses by the table's contents");
  describe_classes(fields, classes);
  fields
      .add("separator", separator,
           "For task.multi_label, the character between the labels in a cell. auto is whichever of | ; and , "
           "occurs")
      .or_word("auto");
}

LabelReader::LabelReader(const TableLabelOptions& options, TableColumns columns, const DataSource::Context& context)
    : target_(context.target),
      columns_(std::move(columns)),
      lists_classes_(!options.classes.empty()),
      separator_(options.separator.value_or(
          context.saved.contains("separator") ? context.saved["separator"].get<std::string>() : "")) {
  if (options.separator && options.separator->size() != 1)
    throw OptionError("separator", "must be one ASCII character; got {:?}", *options.separator);
  if (target_ == Target::kTags) throw OptionError("type", "must be tagged_text for the task token_classification");
  if (target_ == Target::kClass && columns_.labels.size() > 1)
    throw OptionError("label",
                      "must be one column, unless task.multi_label is true or the task is a regression; got {}",
                      columns_.labels.size());
  if (target_ == Target::kNumbers || columns_.labels.size() > 1) {
    if (lists_classes_)
      throw OptionError(
          "classes", "has no meaning here, because the outputs are named by the columns in data.label; leave it out");
    classes_ =
        context.saved.contains("classes") ? context.saved["classes"].get<std::vector<std::string>>() : columns_.labels;
    if (classes_.size() != columns_.labels.size())
      throw OptionError("label", "must be {} columns, as in training", classes_.size());
  } else if (const std::optional<ClassList> known = known_classes(options.classes, context)) {
    classes_ = known->names();
  }
}

TableRequest LabelReader::request(const Encoding& encoding) const {
  return {.columns = columns_.all(), .encoding = encoding, .list_columns = target_ == Target::kClasses ? 1U : 0U};
}

Json LabelReader::schema() const {
  Json entries = {{"target", target_}, {"classes", classes_}, {"columns", columns_}};
  if (!separator_.empty()) entries["separator"] = separator_;
  return entries;
}

TableLabels LabelReader::read(const LabelledRows& rows) {
  if (rows.all.empty() || target_ == Target::kEmbedding) return {at::zeros({std::ssize(rows.all)}, at::kLong)};
  if (target_ == Target::kClass) return read_single_classes(rows);
  if (target_ == Target::kNumbers) {
    const at::Tensor numbers = read_numbers(rows);
    for (const at::Tensor& column : numbers.unbind(1)) refuse_row_of_totals(rows, column);
    return {numbers, by_decile(numbers)};
  }
  const at::Tensor flags = columns_.labels.size() > 1 ? read_flags(rows) : read_class_lists(rows);
  return {flags, by_rarest_class(flags)};
}

LabelledRows LabelReader::read_test_rows(const std::vector<fs::path>& files, const TableRequest& table) const {
  try {
    LabelledRows rows(files, table);
    if (rows.all.empty() || columns_.labels.empty()) return rows;
    const std::string& first = cell(rows.all.front(), 0);
    const bool is_constant = std::ranges::all_of(rows.all, [&](const TableRow& row) { return cell(row, 0) == first; });
    const bool is_placeholder =
        target_ == Target::kClass ? !ClassList(classes_).find(first) : trim(first).empty() || first == "-1";
    if (is_constant && is_placeholder)
      throw Unlabelled("{} has no labels: {} is {:?} in every row", files.front().string(), columns_.labels.front(),
                       first);
    return rows;
  } catch (const MissingColumn&) {
    read_table(files.front(), {columns_.inputs, table.encoding},
               [](const TableRow& /*row*/) {});  // This throws if an input is missing too.
    throw Unlabelled("{} has no labels: there is no column {}", files.front().string(), list_some(columns_.labels));
  }
}

std::map<std::string, int64_t> LabelReader::number_labels(const LabelCounts& labels) {
  if (classes_.empty()) classes_ = classes_of_column(labels, columns_.labels.front()).names();
  const ClassList classes(classes_);
  std::map<std::string, int64_t> numbers;
  for (const auto& [label, count] : labels) {
    const std::optional<int64_t> number = classes.find(label);
    if (!number) {
      throw InputError("{}: the label {} is not {}; {}", count.first_place, label,
                       lists_classes_ ? "in data.classes" : "in the training data", suggest(label, classes_));
    }
    numbers[label] = *number;
  }
  return numbers;
}

TableLabels LabelReader::read_single_classes(const LabelledRows& rows) {
  const std::string& column = columns_.labels.front();
  LabelCounts counts;
  for (size_t row = 0; row < rows.all.size(); ++row) {
    const std::string& label = cell(rows.all[row], 0);
    count_label(counts, label, rows, row);
    const bool starts_file = row == 0 || rows.file_of_row[row] != rows.file_of_row[row - 1];
    counts[label].may_be_heading |= starts_file && numbered_column(column);
  }
  for (const auto& [label, count] : counts) {
    if (visible_form(label).empty())
      throw InputError("{}: {} is empty; fill it in, or remove the row", count.first_place, column);
  }
  const std::map<std::string, int64_t> numbers = number_labels(counts);
  Labels labels{classes_};
  for (const TableRow& row : rows.all) labels.of_samples.push_back(numbers.at(cell(row, 0)));
  return {at::tensor(labels.of_samples), labels};
}

std::vector<std::string> LabelReader::split_labels(const LabelledRows& rows, size_t row) const {
  const std::string& text = cell(rows.all[row], 0);
  std::vector<std::string> labels =
      parse_list(text).value_or(split(text, separator_.empty() ? ',' : separator_.front()));
  for (std::string& label : labels) label = std::string(trim(label));
  std::erase(labels, "");
  return labels;
}

at::Tensor LabelReader::read_class_lists(const LabelledRows& rows) {
  const auto has_any_of = [&](const char* characters) {
    return std::ranges::any_of(
        rows.all, [&](const TableRow& row) { return cell(row, 0).find_first_of(characters) != std::string::npos; });
  };
  const bool may_be_spaced = separator_.empty() && !lists_classes_ && !has_any_of("|;,[");
  std::string found;
  for (const char candidate : {'|', ';', ','}) {
    const auto has_it = [&](const TableRow& row) {
      return cell(row, 0).find(candidate) != std::string::npos && !parse_list(cell(row, 0));
    };
    if (separator_.empty() && std::ranges::any_of(rows.all, has_it)) found += candidate;
  }
  if (found.size() > 1)
    throw OptionError("separator",
                      "is auto, but the labels in {} contain both {} and {}. Use one of them everywhere, or set this "
                      "to the one that separates labels",
                      rows.files.front().string(), found[0], found[1]);
  if (separator_.empty()) separator_ = found;

  LabelCounts counts;
  std::set<size_t> lengths;
  for (size_t row = 0; row < rows.all.size(); ++row) {
    const std::vector<std::string> labels = split_labels(rows, row);
    lengths.insert(labels.size());
    for (const std::string& label : labels) count_label(counts, label, rows, row);
  }
  if (lengths.size() == 1 && *lengths.begin() > 1 &&
      std::ranges::all_of(counts, [](const auto& label) { return flag_in(label.first).has_value(); })) {
    throw InputError(
        "{}: {:.60} looks like a 0 or 1 for each class. List the row's classes instead, or give each class a column of "
        "its own",
        rows.place(0), cell(rows.all.front(), 0));
  }
  if (may_be_spaced) refuse_spaced_lists(counts);
  const std::map<std::string, int64_t> numbers = number_labels(counts);
  const at::Tensor flags = at::zeros({std::ssize(rows.all), std::ssize(classes_)}, at::kFloat);
  for (size_t row = 0; row < rows.all.size(); ++row) {
    for (const std::string& label : split_labels(rows, row))
      flags.data_ptr<float>()[row * classes_.size() + static_cast<size_t>(numbers.at(label))] = 1;
  }
  return flags;
}

at::Tensor LabelReader::read_flags(const LabelledRows& rows) const {
  std::vector<float> flags;
  for (size_t row = 0; row < rows.all.size(); ++row) {
    for (size_t i = 0; const std::string& column : columns_.labels) {
      const std::string& text = cell(rows.all[row], i++);
      const std::optional<bool> flag = flag_in(text);
      if (!flag)
        throw InputError("{}: {} must be 0 or 1, or true or false; got {:?}", rows.place(row), column,
                         fmt::format("{:.60}", text));
      flags.push_back(*flag ? 1 : 0);
    }
  }
  return at::tensor(flags).view({std::ssize(rows.all), -1});
}

at::Tensor LabelReader::read_numbers(const LabelledRows& rows) const {
  for (size_t i = 0; i < columns_.labels.size(); ++i) refuse_dots_next_to_commas(rows, columns_.inputs.size() + i);
  std::vector<double> numbers;
  for (size_t row = 0; row < rows.all.size(); ++row) {
    for (size_t i = 0; const std::string& column : columns_.labels) {
      const std::string& text = cell(rows.all[row], i++);
      const std::optional<double> number = number_in_cell(text);
      if (!number || std::abs(*number) > 1e30) {
        throw InputError(
            "{}: {} must be a number such as 1250.5, without a unit or a separator of thousands; got {:?}. Correct it, "
            "or remove the row",
            rows.place(row), column, fmt::format("{:.60}", text));
      }
      numbers.push_back(*number);
    }
  }
  return at::tensor(numbers, at::kDouble).view({std::ssize(rows.all), -1});
}

}  // namespace stoker
