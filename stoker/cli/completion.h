#pragma once

#include <map>
#include <string>
#include <vector>

#include "stoker/config/registry.h"

/// The completion scripts pass the command line to the program, so they also complete a user's own components.
namespace stoker::cli {

/// The scripts call this hidden command to get the completions of a line.
inline constexpr auto kCompleteCommand = "__complete";

/// Returns the script that sets up completion of `program` in bash, zsh or fish.
std::string completion_script(const std::string& shell, const std::string& program);

/// Returns the completions of the last word of `line`. If there are none, the shell offers file names. `flags` maps
/// each subcommand to its flags.
std::vector<std::string> complete(const std::string& line, const std::map<std::string, std::vector<std::string>>& flags,
                                  const Registry& registry);

}  // namespace stoker::cli
