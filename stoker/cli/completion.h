#pragma once

#include <map>
#include <string>
#include <vector>

#include "stoker/base/registry.h"

/// Shell completion. The scripts only hand the line to the program, so they know a user's own components too.
namespace stoker::cli {

inline constexpr auto kCompleteCommand = "__complete";

/// For bash, zsh or fish.
std::string completion_script(const std::string& shell, const std::string& program);

/// What the last word of `line` might become. With none, the shell offers files. `flags` are by subcommand.
std::vector<std::string> complete(const std::string& line, const std::map<std::string, std::vector<std::string>>& flags,
                                  const Registry& registry);

}  // namespace stoker::cli
