#pragma once

#include "stoker/base/files.h"
#include "stoker/config/value.h"

namespace stoker::report {

/// Returns an object with the text of each leaf of `value` under its dotted key, such as `{"optimizer.lr": "0.1"}`. A
/// list of plain values counts as one leaf.
Json flatten(const Value& value);

/// Returns the flattened recipe of a run, or an empty object if its folder has none.
Json settings_of(const fs::path& run);

}  // namespace stoker::report
