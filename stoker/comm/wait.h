#pragma once

#include <functional>

namespace stoker {

/// Blocks until `is_done` returns true, and meanwhile advances all collectives that are in flight. It throws if another
/// rank reports a failure. After the job's timeout, it throws an error that names the ranks that hang.
void wait_until(const std::function<bool()>& is_done);

}  // namespace stoker
