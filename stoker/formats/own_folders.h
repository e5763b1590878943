#pragma once

#include <array>

#include "stoker/base/files.h"

/// The marks by which Stoker knows the folders that it wrote. It replaces files only in a folder that has its mark, and
/// never takes those files for data.
namespace stoker {

inline constexpr auto kRunFile = "run.json";
inline constexpr auto kSweepFile = "sweep.json";
inline constexpr auto kExportFile = ".stoker-export.json";
/// What a run writes into its folder, in the order of moving it aside. With the checkpoints first and the mark last, a
/// kill halfway leaves a folder that is still known for a run, and starts over.
inline constexpr std::array kRunEntries{"checkpoints", "metrics.jsonl", "tensorboard", "review.json", "report.html",
                                        "trace.json",  "train.log",     "recipe.yaml", kRunFile};
inline constexpr std::array kSweepEntries{"results.csv", "report.html", kSweepFile, "trials"};
/// A process locks this file while it works in a folder.
inline constexpr auto kLockFile = ".stoker-lock";

/// Whether the folder has a `run.json` with Stoker's keys. Other tools use that file name too.
bool is_run_folder(const fs::path& folder);
/// Whether the folder has a `sweep.json` with Stoker's keys.
bool is_sweep_folder(const fs::path& folder);
/// Whether the path is one of the entries of a run or a sweep. `--out` may lie among the data, or hold it.
bool is_own_output(const fs::path& path);
/// Whether the folder is a run or a sweep, with nothing else in it that is visible.
bool holds_only_own_output(const fs::path& folder);

}  // namespace stoker
