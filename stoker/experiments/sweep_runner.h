#pragma once

#include "stoker/experiments/sweep.h"
#include "stoker/report/sweep_log.h"

namespace stoker {

/// Trains a sweep's trials one after another, each as `program train RECIPE --out RUN`, and keeps the results and
/// the page in `folder` up to date. Trials that finished there earlier are left alone, and others continue. It
/// returns early, once the trial under way has saved, if a `SignalCatcher` catches something.
report::SweepLog run_sweep(const Sweep& sweep, const fs::path& folder, const fs::path& program);

}  // namespace stoker
