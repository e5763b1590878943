#pragma once

#include "stoker/comm/job.h"

namespace stoker {

/// Returns the message and the detailed exit status for the exception that is being handled on `rank`.
Failure current_failure(int64_t rank);

}  // namespace stoker
