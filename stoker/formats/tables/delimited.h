#pragma once

#include "stoker/formats/tables/line_buffer.h"
#include "stoker/formats/tables/table.h"

namespace stoker {

/// Reads CSV or TSV for `read_table`.
///
/// This does not use a CSV library, because those either guess a dialect, and then silently merge rows at a stray
/// quote, or cannot report the line on which a row starts.
void read_delimited(LineBuffer& lines, const TableRequest& request, const RowVisitor& visit);

}  // namespace stoker
