#pragma once

#include <array>

#include "stoker/base/files.h"

/// These marker files identify the folders that Stoker wrote. It replaces files only in a folder that has its marker,
/// and never treats those files as data.
namespace stoker {

inline constexpr auto kRunFile = "run.json";
inline constexpr auto kSweepFile = "sweep.json";
inline constexpr auto kExportFile = ".stoker-export.json";
/// The entry of a LoRA run that may hold its base, or link to it.
inline constexpr auto kBaseFolder = "lora-base";
/// The folder in which a run or an export keeps copies of the `.pt2` archives that its recipe names.
inline constexpr auto kProgramsFolder = "pt2-files";
/// Returns the path of one such copy within the run, for a key such as "model.file".
inline std::string kept_program_name(const std::string& key) {
  return std::string(kProgramsFolder) + "/" + key + ".pt2";
}
/// The file with the text that identifies a run on MLflow servers.
inline constexpr auto kMlflowIdFile = ".mlflow-id";
/// A sweep writes this file into the `checkpoints` folder of a trial before it removes the trial's weights.
inline constexpr auto kWeightsRemovedFile = "weights-removed.txt";
/// The entries that a run writes into its folder, in the order in which they are moved aside. The checkpoints come
/// first and the marker last, so a process that is killed halfway leaves a folder that is still recognised as a run,
/// and that starts from scratch.
inline constexpr std::array kRunEntries{"checkpoints", "metrics.jsonl", "tensorboard", "review.json",
                                        "report.html", "trace.json",    "train.log",   "recipe.yaml",
                                        kBaseFolder,   kProgramsFolder, kMlflowIdFile, kRunFile};
inline constexpr std::array kSweepEntries{"results.csv", "report.html", kSweepFile, "trials"};
/// A process locks this file while it works in a folder.
inline constexpr auto kLockFile = ".stoker-lock";

/// Whether the folder has a `run.json` with Stoker's keys. Other tools use that file name too.
bool is_run_folder(const fs::path& folder);
/// Whether the folder has a `sweep.json` with Stoker's keys.
bool is_sweep_folder(const fs::path& folder);
/// Whether the path is an entry that a run or a sweep wrote. `--out` may be inside the data folder, or contain it.
bool is_own_output(const fs::path& path);
/// Whether the folder is a run or a sweep, and contains nothing else except hidden files.
bool holds_only_own_output(const fs::path& folder);

}  // namespace stoker
