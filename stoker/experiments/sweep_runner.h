#pragma once

#include "stoker/experiments/sweep.h"
#include "stoker/report/sweep_log.h"

namespace stoker {

/// Trains a sweep's trials one after another, each as `program train RECIPE --out RUN`, and keeps the results and the
/// HTML report in `folder` up to date. Trials that have already finished there are skipped, and unfinished ones resume.
/// The sweep's options decide which trials are pruned, and which keep their weights.
/// If a `SignalCatcher` catches a signal, this function returns as soon as the current trial has saved a checkpoint.
report::SweepLog run_sweep(const Sweep& sweep, const fs::path& folder, const fs::path& program);

}  // namespace stoker
