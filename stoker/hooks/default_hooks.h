#pragma once

#include <memory>

#include "stoker/hooks/hook.h"

/// The built-in hooks that a run gets without listing them in its recipe.
namespace stoker {

/// Returns the hook that prints log lines and, on a terminal, the progress bar.
std::unique_ptr<Hook> make_console_hook();

/// Returns the hook that writes `metrics.jsonl`. A resumed run truncates the file to its length at the checkpoint.
std::unique_ptr<Hook> make_metrics_file_hook(const Hook::Context& context);

/// Returns the hook that writes event files to `tensorboard/train` and `tensorboard/eval`. A resumed run truncates them
/// to their lengths at the checkpoint.
std::unique_ptr<Hook> make_tensorboard_hook(const Hook::Context& context);

/// Returns the hook that writes `report.html`, periodically and at the end, and the `review.json` that the report uses.
std::unique_ptr<Hook> make_report_hook(const Hook::Context& context);

/// Returns the hook that keeps the best checkpoint in `checkpoints/best-METRIC`.
std::unique_ptr<Hook> make_best_checkpoint_hook(const WatchOptions& options, const Hook::Context& context);

}  // namespace stoker
