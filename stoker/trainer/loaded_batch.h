#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "stoker/comm/mesh.h"
#include "stoker/data/loader.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// This rank's share of a step's batch. Several ranks load it one step ahead, so that they can add up its counts while
/// they compute. A failure to load it is kept until its own step, which the run may never reach.
struct LoadedBatch {
  Batch batch;
  std::vector<double> denominators;
  std::exception_ptr failure;
  std::optional<Totals> global;  ///< The counts of the whole batch, once it is known that every rank has its share.

  static LoadedBatch next_of(Loader& loader, const Task& task);

  /// Returns this rank's terms for an all-reduce over all ranks, for a task that has this many loss terms.
  std::vector<double> counts(const Mesh& mesh, size_t loss_terms) const;
  /// Sets `global` from the sums of `counts`, unless a rank has failed to load its share.
  void set_global(const std::vector<double>& sums);
};

}  // namespace stoker
