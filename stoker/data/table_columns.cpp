#include "stoker/data/table_columns.h"

#include <algorithm>
#include <set>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/data/classes.h"
#include "stoker/formats/tables/table.h"

namespace stoker {
namespace {

std::vector<std::string> usual_text_names() { return {"text", "sentence"}; }
std::vector<std::string> usual_image_names() { return {"image", "file", "filename", "file_name", "path"}; }
std::vector<std::string> usual_label_names() { return {"label", "labels", "target"}; }

/// The first cells of one column.
struct ColumnSample {
  std::string name;
  std::vector<std::string> cells;

  bool is_named(const std::vector<std::string>& names) const {
    return std::ranges::count(names, fold_case(name), fold_case) > 0;
  }

  template <class Test>
  bool is_mostly(const Test& test) const {
    return 2 * std::ranges::count_if(cells, test) > std::ssize(cells);
  }

  /// An index that pandas wrote has no name, so it is known by its number.
  bool is_id() const {
    const std::string folded = fold_case(name);
    const bool ends_with_id =
        folded.ends_with("_id") || folded.ends_with(" id") || name.ends_with("Id") ||
        (name.ends_with("ID") && std::ranges::any_of(name, [](unsigned char c) { return std::islower(c) != 0; }));
    return is_named({"id", "idx", "index", "nr", "1"}) || ends_with_id || folded.starts_with("unnamed");
  }

  bool has_sentences() const {
    // A language without spaces has several bytes in each character.
    const auto is_sentence = [](const std::string& cell) {
      const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; };
      return !cell.starts_with('[') && std::ranges::any_of(cell, is_letter) &&
             (cell.find(' ') != std::string::npos ||
              std::ranges::count_if(cell, [](unsigned char c) { return c >= 0xe0; }) > 3);
    };
    return is_mostly(is_sentence) && 2 * std::set(cells.begin(), cells.end()).size() > cells.size();
  }

  bool has_image_files() const {
    static const std::set<fs::path> kExtensions{".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"};
    return is_mostly(
        [](const std::string& cell) { return kExtensions.contains(fs::path(lowercase(cell)).extension()); });
  }

  bool has_flags() const {
    return std::ranges::all_of(cells, [](const std::string& cell) { return flag_in(cell).has_value(); });
  }
};

/// Chooses columns by their names and their first cells.
class ColumnGuesser {
 public:
  ColumnGuesser(fs::path file, const Encoding& encoding) : file_(std::move(file)) {
    constexpr size_t kRows = 1000;
    TableRequest request{.encoding = encoding, .keeps_all_columns = true};
    for (const auto& names : {usual_text_names(), usual_image_names(), usual_label_names()})
      request.possible_columns.insert(request.possible_columns.end(), names.begin(), names.end());
    read_table(file_, request, [&](const TableRow& row) {
      for (const auto& [name, value] : row.all.items()) {
        auto column = std::ranges::find(columns_, name, &ColumnSample::name);
        if (column == columns_.end() && columns_.size() < kRows) column = columns_.insert(column, {name});
        if (column != columns_.end() && column->cells.size() < kRows)
          column->cells.push_back(value.is_string() ? value.get<std::string>() : dump(value));
      }
    });
  }

  std::vector<std::string> inputs(TableColumns::Inputs kind, Target target,
                                  const std::vector<std::string>& labels) const {
    const bool takes_images = kind == TableColumns::Inputs::kImages;
    const char* key = takes_images ? "image" : "text";
    expect_heading(key);
    const auto free = [&](const auto& test) { return names_where(labels, test); };
    if (target == Target::kEmbedding) {
      const auto ratings = free([](const ColumnSample& one) {
        return !one.is_id() && (one.has_flags() || one.is_named({"label", "score", "similarity"}));
      });
      if (!ratings.empty()) {
        throw OptionError(key,
                          "is auto, but the column {} of {} may say that some rows do not match, and every row is "
                          "learnt as a match. Keep only the rows that match, and set data.text to their columns",
                          ratings.front(), file_.string());
      }
      auto texts = free([](const ColumnSample& one) {
        return !one.is_id() && !one.is_mostly([](const std::string& cell) { return parse_number(cell).has_value(); });
      });
      if (texts.size() == 2) return texts;
      // The order of three columns matters, since the last one is to be kept away from the first.
      if (texts.size() == 3 && fold_case(texts.back()).find("neg") != std::string::npos) return texts;
      give_up(key, "the texts to match: a query, its answer, and optionally a wrong answer");
    }
    auto named = free(
        [&](const ColumnSample& one) { return one.is_named(takes_images ? usual_image_names() : usual_text_names()); });
    auto fitting = free(takes_images ? &ColumnSample::has_image_files : &ColumnSample::has_sentences);
    if (takes_images && fitting.size() == 1) return fitting;
    if (named.size() == 1) return named;
    auto texts =
        free([](const ColumnSample& one) { return one.has_sentences() && !one.is_named(usual_label_names()); });
    if (!takes_images && texts.size() == 1) return texts;
    give_up(key, takes_images ? "the paths of the images" : "the text, or the two of a pair");
  }

  std::vector<std::string> labels(Target target, const std::vector<std::string>& inputs) const {
    expect_heading("label");
    auto named = names_where(inputs, [](const ColumnSample& one) { return one.is_named(usual_label_names()); });
    auto rest = names_where(inputs, [](const ColumnSample& one) { return !one.is_id(); });
    const auto flags = names_where(inputs, [](const ColumnSample& one) { return !one.is_id() && one.has_flags(); });
    if (named.size() == 1) return named;
    if (rest.size() == 1 || (target == Target::kClasses && !rest.empty() && rest == flags)) return rest;
    give_up("label", "the labels");
  }

 private:
  template <class Test>
  std::vector<std::string> names_where(const std::vector<std::string>& taken, const Test& test) const {
    std::vector<std::string> names;
    for (const ColumnSample& column : columns_) {
      if (!column.is_named(taken) && std::invoke(test, column)) names.push_back(column.name);
    }
    return names;
  }

  void expect_heading(const char* key) const {
    const auto looks_like_data = [](const ColumnSample& one) {
      const bool is_number = parse_number(one.name) && !one.is_id();
      return is_number || ColumnSample{"", {one.name}}.has_image_files() || std::ranges::count(one.name, ' ') > 3 ||
             (!one.is_id() && std::ranges::count(one.cells, one.name) > 0);
    };
    if (std::ranges::none_of(columns_, looks_like_data)) return;
    std::vector<std::string> entries;
    entries.reserve(columns_.size());
    for (const ColumnSample& column : columns_)
      entries.push_back(fmt::format("{} ({:?})", entries.size() + 1, fmt::format("{:.30}", column.name)));
    throw OptionError(key, "is auto, but {} seems to have no heading. Give the columns by their numbers, out of {}",
                      file_.string(), list_some(entries, 30));
  }

  [[noreturn]] void give_up(const char* key, std::string_view meaning) const {
    std::vector<std::string> entries;
    entries.reserve(columns_.size());
    for (const ColumnSample& column : columns_)
      entries.push_back(fmt::format("{} ({:?})", column.name, fmt::format("{:.30}", column.cells.front())));
    throw OptionError(key, "is auto, but it is not clear where {} has {}. Set it to one or more of these columns: {}",
                      file_.string(), meaning, list_some(entries, 30));
  }

  fs::path file_;
  std::vector<ColumnSample> columns_;
};

}  // namespace

void Codec<Columns>::read(const Source& source, const Registry& registry, Columns& target) {
  if (source.value.is_scalar() && source.value.text == "auto") {
    target.names.clear();
    return;
  }
  Codec<std::vector<std::string>>::read(source, registry, target.names);
  if (target.names.empty()) detail::fail_expected(source, expected());
}

Value Codec<Columns>::write(const Columns& columns, Selection selection) {
  if (columns.names.empty()) return Value::scalar("auto");
  const Value list = Codec<std::vector<std::string>>::write(columns.names, selection);
  return columns.names.size() == 1 && columns.names.front() != "auto" && columns.is_bare ? list.items.front() : list;
}

TableColumns TableColumns::completed(Inputs kind, const std::function<fs::path()>& file, const Encoding& encoding,
                                     const DataSource::Context& context) const {
  const TableColumns saved = context.saved.contains("columns") ? context.saved["columns"].get<TableColumns>() : *this;
  TableColumns chosen{inputs.empty() ? saved.inputs : inputs, labels.empty() ? saved.labels : labels};
  const bool has_labels = context.target != Target::kEmbedding;
  if (!has_labels) chosen.labels.clear();
  if (chosen.inputs.empty() || (has_labels && chosen.labels.empty())) {
    const ColumnGuesser guesser(file(), encoding);
    if (chosen.inputs.empty()) chosen.inputs = guesser.inputs(kind, context.target, chosen.labels);
    if (has_labels && chosen.labels.empty()) chosen.labels = guesser.labels(context.target, chosen.inputs);
    log::info("columns: the inputs are in {}{}", list_some(chosen.inputs),
              has_labels ? ", and the labels in " + list_some(chosen.labels) : "");
  }
  for (std::set<std::string> seen; const std::string& column : chosen.all()) {
    if (!seen.insert(fold_case(column)).second)
      throw OptionError(has_labels ? "label" : "text", "must not name a column that is used already; {} is there twice",
                        column);
  }
  return chosen;
}

std::vector<std::string> TableColumns::all() const {
  std::vector<std::string> both = inputs;
  both.insert(both.end(), labels.begin(), labels.end());
  return both;
}

}  // namespace stoker
