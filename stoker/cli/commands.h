#pragma once

#include <string>
#include <vector>

#include "stoker/base/registry.h"

/// The subcommands: their arguments as typed, and what they do. Each returns the exit status.
namespace stoker::cli {

struct TrainCommand {
  std::string recipe;
  std::vector<std::string> overrides;
  std::string out;
  bool fresh = false;
  std::string from;
  std::string stop_at;

  int run(const Registry& registry) const;
};

struct EvalCommand {
  std::string folder;
  std::vector<std::string> overrides;
  std::string split = "eval";
  std::string checkpoint;
  bool json = false;

  int run(const Registry& registry) const;
};

struct ExportCommand {
  std::string folder;
  std::string target;
  std::string checkpoint;

  int run(const Registry& registry) const;
};

struct ListCommand {
  std::string kind;
  std::string name;

  int run(const Registry& registry) const;
};

}  // namespace stoker::cli
