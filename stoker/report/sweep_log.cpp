#include "stoker/report/sweep_log.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "stoker/base/error.h"
#include "stoker/base/table.h"
#include "stoker/base/text.h"
#include "stoker/report/run_log.h"

namespace stoker::report {
namespace {

/// Formats a CSV cell. Text that a spreadsheet would treat as a formula gets a leading apostrophe.
std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  std::string text = value;
  if (text.find_first_of("=+-@\t\r\n") == text.find_first_not_of(' ') && !text.empty() && !parse_number(text))
    text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  return fmt::format("\"{}\"", fmt::join(split(text, '"'), "\"\""));
}

/// Trials that differ only in their seed, and so share a line of the ranking.
struct SeedGroup {
  std::vector<std::string> settings;
  std::vector<Json> outcomes;         ///< The outcomes of the trials that finished.
  std::vector<fs::path> runs;         ///< The run folders of those trials.
  std::set<std::string> checkpoints;  ///< The names of the checkpoints that the outcomes describe.
  std::map<std::string, int64_t> other_statuses;
  ptrdiff_t rounds = 0;  ///< The rounds of pruning that the trials took part in.

  double mean(const std::string& field) const {
    double sum = 0;
    for (const Json& outcome : outcomes) sum += outcome.value(field, std::nan(""));
    return sum / static_cast<double>(outcomes.size());
  }

  /// Returns the mean and the sample standard deviation, such as "0.9131 ± 0.0012".
  std::string score(const std::string& field) const {
    double squares = 0;
    for (const Json& outcome : outcomes) squares += std::pow(outcome.value(field, std::nan("")) - mean(field), 2);
    const auto format = [&](double x) {
      return field.ends_with("_bytes") ? format_bytes(x) : fmt::format("{:.4f}", x);
    };
    if (outcomes.size() == 1) return format(mean(field));
    return format(mean(field)) + " ± " + format(std::sqrt(squares / static_cast<double>(outcomes.size() - 1)));
  }

  std::string status() const {
    std::vector<std::string> parts;
    if (!outcomes.empty()) parts.push_back(fmt::format("{} finished", outcomes.size()));
    for (const auto& [status, count] : other_statuses) parts.push_back(fmt::format("{} {}", count, status));
    return fmt::format("{}", fmt::join(parts, ", "));
  }
};

std::vector<std::string> keys_but_seed(std::vector<std::string> keys) {
  std::erase(keys, "seed");
  return keys;
}

std::vector<std::string> settings_but_seed(const SweepLog& sweep, const SweepLog::Trial& trial) {
  std::vector<std::string> settings = keys_but_seed(sweep.keys);
  for (std::string& key : settings) key = trial.settings.value(key, "");
  return settings;
}

/// Returns the lines of the ranking, best first.
std::vector<SeedGroup> rank_trials(const SweepLog& sweep, const fs::path& folder) {
  std::vector<SeedGroup> lines;
  for (const std::vector<size_t>& members : sweep.seed_groups()) {
    SeedGroup& group = lines.emplace_back(settings_but_seed(sweep, sweep.trials[members.front()]));
    for (const size_t member : members) {
      const SweepLog::Trial& trial = sweep.trials[member];
      group.rounds = std::max(group.rounds, std::ssize(trial.scores));
      if (trial.status == "finished") {
        const RunLog log(group.runs.emplace_back(SweepLog::run_of(folder, trial)), 1);
        group.outcomes.push_back(log.outcome);
        group.checkpoints.insert(log.best_checkpoint.empty() ? "last" : log.best_checkpoint);
      } else {
        ++group.other_statuses[trial.status];
      }
    }
  }
  std::ranges::stable_sort(lines, {}, [&](const SeedGroup& group) {
    return std::pair(ranking_key(group.mean(sweep.rank_by), sweep.lower_is_better, group.mean("loss")), -group.rounds);
  });
  return lines;
}

}  // namespace

SweepLog SweepLog::read(const fs::path& folder) {
  const fs::path path = folder / kFile;
  try {
    const Json document = parse_json(read_file(path, 100'000'000));
    check_format_version(document, kFormatVersion, path);
    return document;
  } catch (const Json::exception&) {
    throw InputError("{} is damaged; restore it from a copy, or sweep into another --out", path.string());
  }
}

void SweepLog::write(const fs::path& folder) const { write_file_atomically(folder / kFile, dump(*this, 2) + "\n"); }

std::vector<std::vector<size_t>> SweepLog::seed_groups() const {
  std::vector<std::vector<size_t>> groups;
  std::map<std::vector<std::string>, size_t> positions;
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto [entry, is_new] = positions.try_emplace(settings_but_seed(*this, trials[i]), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(i);
  }
  return groups;
}

std::string SweepLog::results_csv(const fs::path& folder) const {
  std::vector<std::string> columns{"trial", "status"};
  columns.insert(columns.end(), keys.begin(), keys.end());
  std::vector<Json> rows;
  for (const Trial& trial : trials) {
    Json about = {{"trial", trial.name}, {"status", trial.status}, {"error", trial.error}};
    about.update(trial.settings);
    const size_t first = rows.size();
    for_each_line(run_of(folder, trial), [&](const Json& line) {
      if (line.value("scope", Json()) == "step") return;
      rows.emplace_back(line).update(about);
      for (const auto& [field, value] : line.items()) {
        if (field != "scope" && std::ranges::find(columns, field) == columns.end()) columns.push_back(field);
      }
    });
    if (rows.size() == first) rows.push_back(about);
  }
  columns.emplace_back("error");

  std::string text;
  const auto add_row = [&](const auto& cell_of) {
    for (const std::string& column : columns)
      text += csv_cell(cell_of(column)) + (&column == &columns.back() ? "\n" : ",");
  };
  add_row([](const std::string& column) { return column; });
  for (const Json& row : rows) add_row([&](const std::string& column) { return row.value(column, Json()); });
  return text;
}

std::string SweepLog::ranking(const fs::path& folder) const {
  const std::vector<std::string> shown = keys_but_seed(keys);
  const std::vector<SeedGroup> lines = rank_trials(*this, folder);
  std::vector<std::vector<std::string>> rows{{"#"}};
  rows[0].insert(rows[0].end(), shown.begin(), shown.end());
  rows[0].insert(rows[0].end(), {"trials", "checkpoint", rank_by, "time", "memory"});
  for (const SeedGroup& group : lines) {
    auto& row = rows.emplace_back(1, group.outcomes.empty() ? "" : std::to_string(rows.size()));
    row.insert(row.end(), group.settings.begin(), group.settings.end());
    row.push_back(group.status());
    if (group.outcomes.empty()) continue;
    row.insert(row.end(), {fmt::format("{}", fmt::join(group.checkpoints, ", ")), group.score(rank_by),
                           format_seconds(group.mean("seconds")), format_bytes(group.mean("peak_memory_bytes"))});
  }
  return format_table(rows, shown.size() + 3);
}

fs::path SweepLog::winner(const fs::path& folder) const {
  const std::vector<SeedGroup> lines = rank_trials(*this, folder);
  if (lines.empty() || lines.front().runs.empty())
    throw InputError("{} is a sweep with no finished trial; run the same `stoker sweep` again", folder.string());
  const std::vector<Json>& outcomes = lines.front().outcomes;
  const auto best = std::ranges::min_element(outcomes, {}, [&](const Json& outcome) {
    return ranking_key(outcome.value(rank_by, std::nan("")), lower_is_better, outcome.value("loss", std::nan("")));
  });
  return lines.front().runs[static_cast<size_t>(best - outcomes.begin())];
}

}  // namespace stoker::report
