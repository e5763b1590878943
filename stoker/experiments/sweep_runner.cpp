#include "stoker/experiments/sweep_runner.h"

#include <fmt/ranges.h>

#include "stoker/base/log.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/experiments/trial_run.h"
#include "stoker/report/page.h"
#include "stoker/report/run_log.h"
#include "stoker/trainer/signals.h"

namespace stoker {
namespace {

using report::SweepLog;
/// The positions of trials that differ only in their seed. They are ranked, pruned and kept together.
using TrialGroup = std::vector<size_t>;

/// Each round of successive halving keeps one in this many trials, and trains them this many times as far.
constexpr size_t kHalvingFactor = 3;

/// Returns the shares of training after which a sweep with this many groups prunes.
std::vector<double> pruning_shares(size_t groups) {
  constexpr double kShare = 1.0 / kHalvingFactor;
  if (groups >= kHalvingFactor * kHalvingFactor) return {kShare * kShare, kShare};
  return groups >= kHalvingFactor ? std::vector{kShare} : std::vector<double>();
}

File lock_folder(const fs::path& folder) {
  for (const char* entry : kSweepEntries) {
    if (fs::exists(fs::symlink_status(folder / entry)) && !SweepLog::is_in(folder)) {
      throw InputError("{} is not a sweep's folder, and a sweep would overwrite its {}; choose another --out",
                       folder.string(), entry);
    }
  }
  make_folder(folder);
  File lock = File::append(folder / kLockFile, 0);
  if (!lock.lock(/*seconds=*/1))
    throw InputError("another sweep is using {}; wait for it to end, or choose another --out", folder.string());
  return lock;
}

std::string describe_settings(const SweepLog::Trial& trial) {
  std::vector<std::string> words;
  for (const auto& [key, value] : trial.settings.items()) words.push_back(key + "=" + value.get<std::string>());
  return fmt::format("{}", fmt::join(words, " "));
}

double number_or_nan(const Json& value) { return value.is_number() ? value.get<double>() : std::nan(""); }

class SweepRunner {
 public:
  SweepRunner(const Sweep& sweep, fs::path folder, fs::path program)
      : sweep_(sweep), folder_(std::move(folder)), program_(std::move(program)), lock_(lock_folder(folder_)) {
    log_ = {.name = sweep.name,
            .rank_by = sweep.rank_by.metric,
            .lower_is_better = sweep.rank_by.mode == Mode::kMin,
            .keys = sweep.keys};
    const SweepLog earlier = SweepLog::is_in(folder_) ? SweepLog::read(folder_) : SweepLog();
    for (const Sweep::Trial& trial : sweep.trials) {
      SweepLog::Trial& entry = log_.trials.emplace_back(trial.name, trial.settings);
      if (!trial.recipe) {
        entry.status = "failed";
        entry.error = trial.error;
        log::warn("trial {} cannot run: {}", trial.name, trial.error);
        continue;
      }
      const TrialRun run(folder_, trial);
      const auto before = std::ranges::find(earlier.trials, trial.name, &SweepLog::Trial::name);
      const bool is_known = before != earlier.trials.end();
      entry.is_disposable = !keeps_all() && (!fs::exists(run.folder()) || (is_known && before->is_disposable));
      if (!is_known || !run.is_current() || (keeps_all() && run.has_lost_weights())) continue;
      if (earlier.rank_by == log_.rank_by) entry.scores = before->scores;
      if (before->status == "finished") entry.status = "finished";
    }
  }

  SweepLog run() {
    const auto pending = std::ranges::count(log_.trials, "pending", &SweepLog::Trial::status);
    log::info("{} trials, of which {} have not finished", log_.trials.size(), pending);
    log_.write(folder_);
    make_folder(folder_ / "trials");
    const std::vector<TrialGroup> groups = log_.seed_groups();
    const std::vector<TrialGroup> survivors = sweep_.prune == Sweep::Pruning::kHalving ? prune(groups) : groups;
    finish(survivors);
    for (const TrialGroup& group : runners_up_) {
      if (best_ || SignalCatcher::caught() != 0) break;
      for (const size_t i : group) train(i, 1, 0);  // Every survivor has failed.
      finish({});
    }
    // An edit to the sweep can make a winner of a trial that had lost.
    if (best_ &&
        std::ranges::any_of(*best_, [&](size_t i) { return is_finished(i) && run_of(i).has_lost_weights(); })) {
      for (const size_t i : *best_) train(i, 1, 0);
    }
    write_results();
    return log_;
  }

 private:
  bool keeps_all() const { return sweep_.keep_checkpoints == Sweep::Kept::kAll; }
  bool is_finished(size_t i) const { return log_.trials[i].status == "finished"; }
  bool can_go_on(size_t i) const { return log_.trials[i].status == "pending" || log_.trials[i].status == "paused"; }
  TrialRun run_of(size_t i) const { return {folder_, sweep_.trials[i]}; }

  /// Runs the rounds of successive halving, and returns the groups that remain. The scores are saved, so that a sweep
  /// that is continued makes the same decisions.
  std::vector<TrialGroup> prune(std::vector<TrialGroup> groups) {
    for (const double share : pruning_shares(groups.size())) {
      // Before an edit to the sweep, a trial may have trained further without a score for this round.
      const auto has_passed = [&](size_t i) {
        const Json& scores = log_.trials[i].scores;
        return !score_at(i, share) && (is_finished(i) || (!scores.empty() && scores.back().at(0) > share));
      };
      std::vector<TrialGroup> rivals;
      for (TrialGroup& group : std::exchange(groups, {}))
        (std::ranges::any_of(group, has_passed) ? groups : rivals).push_back(std::move(group));
      for (double done = 0; const TrialGroup& group : rivals) {
        for (const size_t i : group) {
          if (can_go_on(i) && !score_at(i, share)) train(i, share, done / static_cast<double>(rivals.size()));
        }
        ++done;
      }
      if (SignalCatcher::caught() != 0) return {};

      std::ranges::stable_sort(rivals, {}, [&](const TrialGroup& group) {
        return report::ranking_key(mean_score(group, share), log_.lower_is_better, 0);
      });
      const auto cut = rivals.begin() + static_cast<ptrdiff_t>((rivals.size() + kHalvingFactor - 1) / kHalvingFactor);
      groups.insert(groups.end(), rivals.begin(), cut);
      runners_up_.assign(cut, rivals.end());
      for (const TrialGroup& group : runners_up_) stop(group, share);
      log::info("after {:.0f}% of training, the best {} of {} go on", 100 * share, cut - rivals.begin(), rivals.size());
    }
    return groups;
  }

  std::optional<double> score_at(size_t i, double share) const {
    for (const Json& pair : log_.trials[i].scores) {
      if (pair.at(0) == share) return number_or_nan(pair.at(1));
    }
    return std::nullopt;
  }

  double mean_score(const TrialGroup& group, double share) const {
    double sum = 0;
    double count = 0;
    for (const size_t i : group) {
      sum += score_at(i, share).value_or(0);
      count += score_at(i, share) ? 1 : 0;
    }
    return sum / count;
  }

  /// Marks the group's unfinished trials as pruned. A finished one stays in the ranking.
  void stop(const TrialGroup& group, double share) {
    for (const size_t i : group) {
      if (!can_go_on(i)) continue;
      log_.trials[i].status = "pruned";
      log_.trials[i].error = "it scored " + describe_score(i, score_at(i, share).value_or(NAN), share);
    }
    log_.write(folder_);
    if (std::ranges::none_of(group, [&](size_t i) { return is_finished(i); })) remove_weights(group);
  }

  /// Trains the groups to their end. Only the best one so far keeps its weights.
  void finish(std::vector<TrialGroup> groups) {
    // The ranking prefers the earlier of two equal groups, and so must this.
    for (const TrialGroup& group : log_.seed_groups()) {
      if (std::ranges::any_of(group, [&](size_t i) { return is_finished(i); }) &&
          std::ranges::count(groups, group) == 0)
        groups.push_back(group);
    }
    std::ranges::sort(groups);
    for (double done = 0; TrialGroup group : groups) {
      for (const size_t i : group) {
        if (can_go_on(i)) train(i, 1, done / static_cast<double>(groups.size()));
      }
      ++done;
      if (SignalCatcher::caught() != 0) return;
      if (std::ranges::none_of(group, [&](size_t i) { return is_finished(i); })) continue;
      if (!best_) {
        best_ = group;
        continue;
      }
      if (final_key(group) < final_key(*best_)) std::swap(group, *best_);
      remove_weights(group);
    }
  }

  /// Returns the key by which the ranking sorts a group.
  std::pair<double, double> final_key(const TrialGroup& group) const {
    double score = 0;
    double loss = 0;
    double count = 0;
    for (const size_t i : group) {
      if (!is_finished(i)) continue;
      const Json outcome = report::RunLog(run_of(i).folder(), 1).outcome;
      score += outcome.value(log_.rank_by, std::nan(""));
      loss += outcome.value("loss", std::nan(""));
      ++count;
    }
    return report::ranking_key(score / count, log_.lower_is_better, loss / count);
  }

  /// A trial that failed keeps its weights, because the next start of the sweep continues it.
  void remove_weights(const TrialGroup& group) const {
    for (const size_t i : group) {
      if (log_.trials[i].is_disposable && (is_finished(i) || log_.trials[i].status == "pruned"))
        run_of(i).remove_weights();
    }
  }

  /// Trains a trial up to `share` of its duration. `progress` is for the bar.
  void train(size_t i, double share, double progress) {
    if (SignalCatcher::caught() != 0 || !sweep_.trials[i].recipe) return;
    SweepLog::Trial& trial = log_.trials[i];
    const std::string label = fmt::format("trial {} of {}", i + 1, log_.trials.size());
    bar_.draw(progress, label, describe_settings(trial));
    const Stopwatch watch;
    run_of(i).train(program_, share, trial);
    std::string result = trial.error.empty() ? trial.status : trial.status + ": " + trial.error;
    if (trial.status == "finished" || trial.status == "paused") {
      const double score = score_of(i);
      result = describe_score(i, score, share);
      if (share < 1) trial.scores.push_back({share, score});
    }
    log::info("{}  {}  {}  in {}", label, describe_settings(trial), result, format_seconds(watch.seconds()));
    log_.write(folder_);
    if (since_results_written_.seconds() > 10) write_results();
  }

  /// A paused trial scores the result of its cooldown, or of its best checkpoint if it has one that is better.
  double score_of(size_t i) const {
    const report::RunLog run(run_of(i).folder(), 1);
    const double outcome = run.outcome.value(log_.rank_by, std::nan(""));
    if (is_finished(i) || std::ranges::count(run.metrics, log_.rank_by) == 0) return outcome;
    const Json cooldown = run_of(i).cooldown();
    const double latest = number_or_nan((cooldown.is_null() ? run.latest : cooldown).value(log_.rank_by, Json()));
    if (run.best_checkpoint.empty()) return latest;
    return log_.lower_is_better ? std::fmin(outcome, latest) : std::fmax(outcome, latest);
  }

  std::string describe_score(size_t i, double score, double share) const {
    std::string text = format_metrics({{log_.rank_by, score}});
    if (!is_finished(i)) text += fmt::format(" after {:.0f}% of training", 100 * share);
    return run_of(i).cooldown().is_null() ? text : text + " and a cooldown";
  }

  void write_results() {
    write_file_atomically(folder_ / SweepLog::kResultsFile, log_.results_csv(folder_));
    if (report::may_replace(folder_ / report::kPageFile)) report::write_page({folder_}, folder_ / report::kPageFile);
    since_results_written_.restart();
  }

  const Sweep& sweep_;
  fs::path folder_;
  fs::path program_;
  File lock_;
  SweepLog log_;
  std::optional<TrialGroup> best_;      // The best of the groups that have finished.
  std::vector<TrialGroup> runners_up_;  // The groups that the last round pruned, best first.
  ProgressBar bar_;
  Stopwatch since_results_written_;
};

}  // namespace

SweepLog run_sweep(const Sweep& sweep, const fs::path& folder, const fs::path& program) {
  return SweepRunner(sweep, folder, program).run();
}

}  // namespace stoker
