#pragma once

#include <memory>

#include "stoker/trainer/hook.h"

/// The hooks that a recipe need not name.
namespace stoker {

/// Log lines and, on a terminal, the progress bar.
std::unique_ptr<Hook> make_console_hook();

/// `metrics.jsonl`. A resume cuts it back to where the checkpoint was taken.
std::unique_ptr<Hook> make_metrics_file_hook(const Hook::Context& context);

/// `tensorboard/train` and `tensorboard/eval`, cut back likewise.
std::unique_ptr<Hook> make_tensorboard_hook(const Hook::Context& context);

/// `report.html`, now and then and at the end, and the `review.json` that it draws on.
std::unique_ptr<Hook> make_report_hook(const Hook::Context& context);

/// `checkpoints/best-METRIC`.
std::unique_ptr<Hook> make_best_checkpoint_hook(const WatchOptions& options, const Hook::Context& context);

}  // namespace stoker
