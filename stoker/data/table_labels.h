#pragma once

#include <optional>

#include "stoker/data/classes.h"
#include "stoker/data/split_plan.h"
#include "stoker/data/table_columns.h"
#include "stoker/formats/tables/table.h"

namespace stoker {

/// The rows of one split's tables. A row's cells are its inputs, followed by its labels.
struct LabelledRows {
  std::vector<fs::path> files;
  std::vector<TableRow> all;
  std::vector<size_t> file_of_row;

  LabelledRows(std::vector<fs::path> tables, const TableRequest& request);
  /// Returns "FILE:LINE".
  std::string place(size_t row) const { return fmt::format("{}:{}", files[file_of_row[row]].string(), all[row].line); }
};

/// The labels of one split.
struct TableLabels {
  /// int64 [N] for `Target::kClass`, float32 [N, classes] of zeros and ones for `kClasses`, and float64 [N, columns]
  /// for `kNumbers`. Without labels it is int64 zeros [N].
  at::Tensor values;
  /// The groups of which a holdout takes equal shares: the classes, each row's rarest class, or the deciles of the
  /// first number.
  Labels strata;

  /// Returns the schema's `class_counts` or `target_scale` for the samples that are trained on.
  Json summarize(const Subset& trained) const;
};

/// The options of a table's labels.
struct TableLabelOptions {
  Columns label;
  std::vector<std::string> classes;
  std::optional<std::string> separator;

  void describe(Fields& fields);
};

/// Reads the labels in the rows of each split in the same way. The first rows that it gets decide the classes, unless
/// the options or the checkpoint have them.
class LabelReader {
 public:
  LabelReader(const TableLabelOptions& options, TableColumns columns, const DataSource::Context& context);

  /// Returns the request with which to read the rows.
  TableRequest request(const Encoding& encoding) const;
  TableLabels read(const LabelledRows& rows);
  /// Reads the rows of a test split. It throws `Unlabelled` for a competition's test file, which has no label column,
  /// or has the same placeholder, such as -1, in every row.
  LabelledRows read_test_rows(const std::vector<fs::path>& files, const TableRequest& table) const;

  const TableColumns& columns() const { return columns_; }
  const std::vector<std::string>& classes() const { return classes_; }
  /// Returns the schema's entries from which a resumed run gets the same reader.
  Json schema() const;

 private:
  TableLabels read_single_classes(const LabelledRows& rows);
  at::Tensor read_class_lists(const LabelledRows& rows);
  at::Tensor read_flags(const LabelledRows& rows) const;
  at::Tensor read_numbers(const LabelledRows& rows) const;
  std::vector<std::string> split_labels(const LabelledRows& rows, size_t row) const;
  /// Returns the number of each label's class. If the classes are not known yet, they are those of these labels.
  std::map<std::string, int64_t> number_labels(const LabelCounts& labels);
  const std::string& cell(const TableRow& row, size_t label) const { return row.cells[columns_.inputs.size() + label]; }

  Target target_;
  TableColumns columns_;
  bool lists_classes_;
  std::vector<std::string> classes_;
  std::string separator_;
};

}  // namespace stoker
