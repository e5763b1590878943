#pragma once

#include "stoker/formats/tables/line_buffer.h"
#include "stoker/formats/tables/table.h"

namespace stoker {

/// Reads CSV or TSV for `read_table`.
///
/// This is not a library's reader, because those either guess a dialect, and then merge rows at a stray quote without
/// an error, or cannot say on which line a row starts.
void read_delimited(LineBuffer& lines, const TableRequest& request, const RowVisitor& visit);

}  // namespace stoker
