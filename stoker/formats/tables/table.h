#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/json.h"
#include "stoker/formats/encoding.h"

namespace stoker {

/// Describes which columns to read from a table, and how.
struct TableRequest {
  /// Each column is given by its name, or by its number from 1. Names are matched exactly first, and then ignoring
  /// case.
  std::vector<std::string> columns;
  Encoding encoding = Encoding::of_data();
  bool keeps_all_columns = false;  ///< Whether to fill `TableRow::all`.
  /// Selects the parsing rules. A run that began in format 1 must see the same rows when it resumes. The format 1 rules
  /// skip only a heading that names the requested columns, and treat the quotes in a TSV file in one way for labelled
  /// texts and in another for sentence pairs.
  enum class Rules : uint8_t { kCurrent, kFormat1Texts, kFormat1Pairs } rules = Rules::kCurrent;
  /// If `columns` is empty, the names by which the heading of a CSV file is recognised.
  std::vector<std::string> possible_columns;
  /// The number of columns, counted from the last one, whose JSON values may be lists. Such a cell has the list's JSON
  /// text.
  size_t list_columns = 0;
};

struct TableRow {
  int64_t line = 0;                ///< The line on which the row starts. In a Parquet file it is the row's number.
  std::vector<std::string> cells;  ///< The cell of each requested column. A null gives an empty string.
  size_t width = 0;                ///< How many columns the row has.
  Json all;                        ///< An object with every column, keyed by its name or else its number.
};

using RowVisitor = std::function<void(TableRow)>;

/// Thrown when a table lacks a column that was requested.
class MissingColumn : public InputError {
 public:
  using InputError::InputError;
};

/// Calls `visit` with each row that is not empty. The table may be larger than memory.
///
/// The contents decide the format: Parquet, JSON Lines, a JSON array, or cells separated by tabs, commas, semicolons or
/// vertical bars. All but Parquet may be gzipped. docs/data.md has the rules for headings and quotes.
void read_table(const fs::path& path, const TableRequest& request, const RowVisitor& visit);

/// Whether the file is Parquet, or has a table's extension, such as `.csv` or `.jsonl.gz`.
bool is_table_file(const fs::path& path);

}  // namespace stoker
