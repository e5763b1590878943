#pragma once

#include <string>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/base/json.h"
#include "stoker/formats/own_folders.h"

namespace stoker::report {

/// The contents of a sweep's `sweep.json`: its trials and the status of each.
struct SweepLog {
  static constexpr auto kFile = kSweepFile;
  static constexpr auto kResultsFile = "results.csv";
  static constexpr int64_t kFormatVersion = 1;

  struct Trial {
    std::string name;
    Json settings;  ///< The value of each varied key, as text.
    std::string status = "pending";
    std::string error;
    Json scores = Json::array();  ///< A pair of the share of training and the score, for each round of pruning.
    /// Whether the trial was started by a sweep that may remove its weights if it does not win.
    bool is_disposable = false;

    NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Trial, name, settings, status, error, scores, is_disposable)
  };

  int64_t format_version = kFormatVersion;
  std::string name;
  std::string rank_by;
  bool lower_is_better = false;
  std::vector<std::string> keys;  ///< The keys of the options that the sweep varies.
  std::vector<Trial> trials;

  static bool is_in(const fs::path& folder) { return is_sweep_folder(folder); }
  static fs::path run_of(const fs::path& folder, const Trial& trial) { return folder / "trials" / trial.name; }
  static SweepLog read(const fs::path& folder);
  void write(const fs::path& folder) const;

  /// Returns the positions of the trials, in groups whose members differ only in their seed.
  std::vector<std::vector<size_t>> seed_groups() const;

  /// Returns CSV with a row for each training epoch and evaluation of each trial. A trial without any gets one row.
  std::string results_csv(const fs::path& folder) const;
  /// Returns a table of the trials for a terminal, best first. Trials that differ only in their seed share a line.
  std::string ranking(const fs::path& folder) const;
  /// Returns the run folder of the best trial in the first line of `ranking`.
  fs::path winner(const fs::path& folder) const;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(SweepLog, format_version, name, rank_by, lower_is_better, keys, trials)
};

}  // namespace stoker::report
