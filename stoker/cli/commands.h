#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "stoker/base/registry.h"
#include "stoker/cli/output.h"
#include "stoker/comm/group.h"
#include "stoker/tasks/task.h"
#include "stoker/trainer/checkpoint.h"

/// The subcommands: their arguments as typed, and what they do. Each returns the exit status.
namespace stoker::cli {

/// `select_checkpoint`, and says which.
Checkpoint pick_checkpoint(const std::string& run, const std::string& which);

/// For `--version`.
std::string describe_build();
/// For `list --markdown`.
std::string recipe_reference(const Registry& registry);

struct TrainCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  std::string out;
  bool fresh = false;
  std::string from;
  std::string stop_at;
  std::string hosts;
  int64_t max_restarts = 0;
  bool profile = false;
  std::vector<std::string> arguments;  ///< All of them, for starting the ranks with.

  int run(const Registry& registry, const Group& group) const;
};

struct EvalCommand {
  std::string folder;
  std::vector<std::string> overrides;
  std::string split = "eval";
  std::vector<std::string> data;
  std::string checkpoint;
  bool json = false;

  int run(const Registry& registry, const Group& group) const;
};

struct PredictCommand {
  std::string folder;
  std::vector<std::string> inputs;
  std::string checkpoint;
  Task::Asking asking;
  std::vector<std::string> columns;
  std::string encoding;
  bool json = false;

  int run(const Registry& registry) const;
};

struct ExportCommand {
  std::string folder;
  std::string target;
  std::string checkpoint;

  int run(const Registry& registry) const;
};

struct SummaryCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  bool json = false;

  int run(const Registry& registry) const;
};

struct PlanCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  int64_t ranks = 1;
  std::string memory;
  double gflops = 100;
  double bandwidth = 5;
  size_t top = 10;
  bool json = false;

  int run(const Registry& registry) const;
};

struct SweepCommand {
  std::string sweep;
  std::vector<std::string> overrides;
  std::string out;

  int run(const Registry& registry) const;
};

struct ReportCommand {
  std::vector<std::string> folders;
  std::string out;

  int run() const;
};

struct ListCommand {
  std::string kind;
  std::string name;
  bool markdown = false;

  int run(const Registry& registry) const;
};

}  // namespace stoker::cli
