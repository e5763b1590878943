#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/config/registry.h"

namespace stoker::cli {

/// Parses the arguments, runs the command that they name, and returns its exit status. If they name no command and
/// `default_recipe` is not empty, that recipe is trained. Only `train` and `eval` call `join_ranks`; the other commands
/// run as a single process, even under `mpirun` or `srun`. An unknown command or flag throws an `InputError`.
int dispatch(const std::string& program, std::vector<std::string> arguments, const Registry& registry,
             const std::string& default_recipe, const std::function<const Group&()>& join_ranks);

}  // namespace stoker::cli
