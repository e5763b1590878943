#pragma once

#include <functional>
#include <string>

#include "stoker/base/json.h"

/// The only export of the plug-in libstoker_parquet.so, which links Apache Arrow. Loading Arrow takes longer than many
/// commands do, so it is loaded only when a Parquet file is read.
///
/// The function calls `visit` with each row as a JSON object. If the file cannot be read, it sets `problem` to the
/// reason.
extern "C" void stoker_read_parquet(const std::string& path, const std::function<void(const stoker::Json&)>& visit,
                                    std::string& problem);
