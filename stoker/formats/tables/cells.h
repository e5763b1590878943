#pragma once

#include <string>
#include <vector>

#include "stoker/formats/tables/line_buffer.h"

namespace stoker {

/// One row of CSV or TSV, cut into cells by RFC 4180.
struct SplitRow {
  std::vector<std::string> cells;
  std::vector<bool> quoted;      ///< For each cell, whether it had quotes around it, which are now removed.
  size_t lines = 1;              ///< More than one if a quoted cell holds a line break.
  bool has_open_quote = false;   ///< A cell starts with a quote but does not end with one. It is kept as written.
  bool has_inner_quote = false;  ///< A cell that is not quoted has a quote, which a spreadsheet never writes.

  bool is_blank() const;
};

/// Splits the row that starts `ahead` lines after the current one.
SplitRow split_row(LineBuffer& lines, size_t ahead, char separator);

/// Whether the tab-separated rows from the current line on use quotes as spreadsheets do, going by the first thousand.
/// Many other programs write sentences between tabs as they are, so there a quote is part of the text.
bool uses_spreadsheet_quotes(LineBuffer& lines);

/// Whether no row from the current line on has a quote that a spreadsheet would not write. It reads the whole file.
bool has_only_spreadsheet_quotes(LineBuffer& lines);

/// Whether every cell of the first hundred tab-separated rows is quoted.
bool quotes_every_cell(LineBuffer& lines);

/// Splits the current row of a tab-separated table that is `width` cells wide. Quotes are removed from a cell only if
/// the row then fits the table, and either `spreadsheet_quotes` is set or the cell could not be written without them.
/// Lines that could be either one such row or several are refused.
SplitRow split_tabbed_row(LineBuffer& lines, size_t width, bool spreadsheet_quotes);

}  // namespace stoker
