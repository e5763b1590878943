#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/base/registry.h"
#include "stoker/comm/group.h"

namespace stoker::cli {

/// Parses the arguments, runs the command that they name, and returns its exit status. `usual_recipe`, unless empty, is
/// what to train if they name none. Only `train` and `eval` call `join_ranks`; any other command works alone, even
/// under `mpirun` or `srun`.
int dispatch(const std::string& program, std::vector<std::string> arguments, const Registry& registry,
             const std::string& usual_recipe, const std::function<const Group&()>& join_ranks);

}  // namespace stoker::cli
