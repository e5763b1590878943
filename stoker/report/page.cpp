#include "stoker/report/page.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "stoker/base/embedded.h"
#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/config/watch.h"
#include "stoker/report/settings.h"
#include "stoker/report/sweep_log.h"

namespace stoker::report {
namespace {

constexpr size_t kPointsPerPage = 10'000;
constexpr size_t kMaxPointsPerCurve = 300;
constexpr size_t kMaxRunsWithReview = 10;

struct Entry {
  fs::path run;
  SweepLog::Trial trial;
};

Json describe(const Entry& entry, bool from_recipe, size_t points) {
  const RunLog log(entry.run, points);
  const Json settings = from_recipe ? settings_of(entry.run) : entry.trial.settings;
  Json run = {{"name", entry.trial.name},    {"status", entry.trial.status},
              {"error", entry.trial.error},  {"settings", settings},
              {"metrics", log.metrics},      {"outcome", log.outcome},
              {"times", log.time_split},     {"steps", log.steps.json()},
              {"epochs", log.epochs.json()}, {"evaluations", log.evaluations.json()}};
  run["step"] = log.step;
  run["checkpoint"] = log.best_checkpoint;
  if (log.review.is_object()) run["review"] = log.review;
  return run;
}

/// Returns the metric to rank by if no sweep names one. That is the one that chose the best checkpoint, or else the
/// task's first, and in both cases not the loss.
std::string main_metric(const std::vector<Json>& runs) {
  for (const Json& run : runs) {
    for (const std::string metric : run["metrics"]) {
      if (metric != "loss" && run["checkpoint"] == "best-" + metric) return metric;
    }
    if (run["metrics"].size() > 1) return run["metrics"][1];
  }
  return "loss";
}

void rank_runs(std::vector<Json>& runs, const std::string& metric, bool lower_is_better) {
  std::ranges::stable_sort(runs, {}, [&](const Json& run) {
    const double score = run["outcome"].value(metric, std::nan(""));
    const std::string status = run["status"];
    const bool is_ranked = !std::isnan(score) && (status == "finished" || status.empty());
    return ranking_key(is_ranked ? score : std::nan(""), lower_is_better, run["outcome"].value("loss", std::nan("")));
  });
  for (size_t i = kMaxRunsWithReview; i < runs.size(); ++i) runs[i].erase("review");
}

/// Returns the page's HTML. To prevent injection, users' text is embedded only as JSON with `<` escaped, and the
/// scripts insert it only as text nodes.
std::string render(const Json& data) {
  const auto part = [](const std::string& name) { return embedded_files().at("stoker/report/page/" + name); };
  return fmt::format(
      fmt::runtime(part("page.html")), fmt::arg("style", part("page.css")),
      fmt::arg("data", fmt::join(split(dump(data), '<'), "\\u003c")),
      fmt::arg("script", fmt::join({part("dom.js"), part("chart.js"), part("review.js"), part("page.js")}, "\n")));
}

}  // namespace

bool may_replace(const fs::path& target) {
  if (!fs::exists(fs::symlink_status(target))) return true;
  return fs::is_regular_file(target) &&
         File::open(target).read_up_to(0, 1000).find("<title>Stoker report</title>") != std::string::npos;
}

void write_page(const std::vector<fs::path>& folders, const fs::path& target) {
  if (!may_replace(target))
    throw InputError("{} is in the way, and is not a page that Stoker wrote; move it, or choose another --out",
                     target.string());
  std::vector<Entry> entries;
  std::optional<SweepLog> sweep;
  const auto name_of = [](const fs::path& folder) { return resolve_path(folder.string()).filename().string(); };
  for (const fs::path& folder : folders) {
    const bool is_ambiguous = std::ranges::count(folders, name_of(folder), name_of) > 1;
    const std::string name = is_ambiguous ? folder.string() : name_of(folder);
    if (SweepLog::is_in(folder)) {
      sweep = SweepLog::read(folder);
      for (const SweepLog::Trial& trial : sweep->trials) {
        entries.push_back({SweepLog::run_of(folder, trial), trial});
        if (folders.size() > 1) entries.back().trial.name = name + "/" + trial.name;
      }
    } else if (fs::exists(folder / kMetricsFile)) {
      entries.push_back({folder, {.name = name, .status = ""}});
    } else {
      throw InputError(
          "{} is not a run or a sweep; give the folder that `stoker train` or `stoker sweep` printed first",
          folder.string());
    }
  }

  const size_t points = std::clamp<size_t>(kPointsPerPage / (entries.size() + 1), 20, kMaxPointsPerCurve);
  std::vector<Json> runs;
  runs.reserve(entries.size());
  for (const Entry& entry : entries) runs.push_back(describe(entry, !sweep || folders.size() > 1, points));
  const std::string metric = sweep ? sweep->rank_by : main_metric(runs);
  rank_runs(runs, metric, sweep ? sweep->lower_is_better : default_mode(metric) == Mode::kMin);
  const std::string title = folders.size() == 1 ? name_of(folders.front()) : fmt::format("{} runs", runs.size());
  write_file_atomically(target, render({{"title", title}, {"rank_by", metric}, {"runs", runs}}));
}

}  // namespace stoker::report
