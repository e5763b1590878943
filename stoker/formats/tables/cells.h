#pragma once

#include <string>
#include <vector>

#include "stoker/formats/tables/line_buffer.h"

namespace stoker {

/// One row of CSV or TSV, split into cells according to RFC 4180.
struct SplitRow {
  std::vector<std::string> cells;
  std::vector<bool> quoted;  ///< For each cell, whether it had quotes around it, which are now removed.
  size_t lines = 1;          ///< The number of lines that the row spans. A quoted cell may have line breaks.
  /// Whether a cell starts with a quote but does not end with one. Such a cell is kept as written.
  bool has_open_quote = false;
  bool has_inner_quote = false;  ///< Whether an unquoted cell contains a quote, which a spreadsheet never writes.

  bool is_blank() const;
};

/// Splits the row that starts `ahead` lines after the current one.
SplitRow split_row(LineBuffer& lines, size_t ahead, char separator);

/// Whether the tab-separated rows use quotes as spreadsheets do, judged by the next 1000 lines. Many other programs
/// write sentences between tabs without quoting them, and then a quote is part of the text.
bool uses_spreadsheet_quotes(LineBuffer& lines);

/// Whether no row from the current line on has a quote that a spreadsheet would not write. It reads the whole file.
bool has_only_spreadsheet_quotes(LineBuffer& lines);

/// Whether every cell of the first hundred tab-separated rows is quoted.
bool quotes_every_cell(LineBuffer& lines);

/// Splits the current row of a tab-separated table that is `width` cells wide. Quotes are removed from a cell only if
/// the row then fits the table, and either `spreadsheet_quotes` is set or the cell could not be written without them.
/// It throws if some lines could be either one row with a quoted line break or several rows.
SplitRow split_tabbed_row(LineBuffer& lines, size_t width, bool spreadsheet_quotes);

}  // namespace stoker
