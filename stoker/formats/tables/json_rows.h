#pragma once

#include "stoker/formats/tables/line_buffer.h"
#include "stoker/formats/tables/table.h"

namespace stoker {

/// Whether the text from the current line on looks like JSON. A sentence such as "[Music]" in a TSV file does not.
bool starts_as_json(LineBuffer& lines);

/// Reads JSON Lines, or one JSON array of rows, for `read_table`.
void read_json_rows(LineBuffer& lines, const TableRequest& request, const RowVisitor& visit);

/// Selects the requested columns of one JSON object or array. A column may be nested one level deep: both `en` and
/// `translation.en` find the text in `{"translation": {"en": "..."}}`. `file` and `line` are for errors.
TableRow row_of_record(const Json& record, const TableRequest& request, const std::string& file, int64_t line);

}  // namespace stoker
