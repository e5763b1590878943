#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/cli/output.h"
#include "stoker/comm/group.h"
#include "stoker/config/registry.h"
#include "stoker/experiments/lr_range_test.h"
#include "stoker/inference/predictor.h"

/// Each subcommand is a struct that holds its parsed arguments. Its `run` does the work and returns the exit status.
namespace stoker::cli {

/// Selects a checkpoint as `select_checkpoint` does, and logs which one it is.
Checkpoint pick_checkpoint(const std::string& run, const std::string& which);

/// Returns the text of `--version`, which names the libraries and the hardware support of this build.
std::string describe_build();
/// Returns the Markdown reference of all recipe keys and components, which `list --markdown` prints.
std::string recipe_reference(const Registry& registry);

/// `stoker train` starts or continues a run, and launches its ranks if it has several.
struct TrainCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  std::string out;
  bool fresh = false;
  std::string from;
  std::string stop_at;
  bool cooldown = false;
  std::string hosts;
  int64_t max_restarts = 0;
  bool profile = false;
  std::vector<std::string> arguments;  ///< The launcher starts each rank with this whole command line.

  int run(const Registry& registry, const Group& group) const;
};

/// `stoker eval` prints the metrics of a checkpoint on labelled data.
struct EvalCommand {
  std::string folder;
  std::vector<std::string> overrides;
  std::string split = "eval";
  std::vector<std::string> data;
  std::string checkpoint;
  bool json = false;

  int run(const Registry& registry, const Group& group) const;
};

/// The arguments that say which model `predict` and `chat` load, and how it answers.
struct ModelArguments {
  std::string folder;
  std::string checkpoint;
  PredictOptions options;
  std::string device = "auto";

  Predictor load(const Registry& registry) const;
};

/// `stoker chat` holds a conversation with a language model.
struct ChatCommand : ModelArguments {
  int run(const Registry& registry) const;
};

/// `stoker predict` prints a prediction for each line, table row or image.
struct PredictCommand : ModelArguments {
  std::vector<std::string> inputs;
  std::vector<std::string> columns;
  std::string root;
  std::string encoding;
  std::string out;
  bool json = false;

  int run(const Registry& registry) const;
};

/// `stoker export` writes a checkpoint's weights and configuration for other programs.
struct ExportCommand {
  std::string folder;
  std::string target;
  std::string format = "transformers";
  std::string type;
  std::string checkpoint;

  int run(const Registry& registry) const;
};

/// `stoker summary` prints a model's layers and its estimated memory.
struct SummaryCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  bool json = false;

  int run(const Registry& registry) const;
};

/// `stoker plan` ranks the parallel layouts that fit a cluster.
struct PlanCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  int64_t ranks = 1;
  std::string memory;
  double gflops = 100;
  double bandwidth = 5;
  double latency = 20;
  size_t top = 10;
  bool json = false;

  int run(const Registry& registry) const;
};

/// `stoker sweep` runs a sweep's trials and prints their ranking.
struct SweepCommand {
  std::string sweep;
  std::vector<std::string> overrides;
  std::string out;

  int run(const Registry& registry) const;
};

/// `stoker find-lr` draws the loss of a learning-rate range test, and suggests a rate.
struct FindLrCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  LrRangeTest test;
  bool json = false;

  int run(const Registry& registry) const;
};

/// `stoker report` writes an HTML page that compares runs and sweeps.
struct ReportCommand {
  std::vector<std::string> folders;
  std::string out;

  int run() const;
};

/// `stoker list` prints the built-in recipes, sweeps, components and keys.
struct ListCommand {
  std::string kind;
  std::string name;
  bool markdown = false;

  int run(const Registry& registry) const;
};

}  // namespace stoker::cli
