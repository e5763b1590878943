#pragma once

#include <functional>
#include <string>

#include "stoker/comm/group.h"
#include "stoker/models/model.h"
#include "stoker/optim/optimizer.h"

/// Between the ranks' state and whole, plainly named tensors on the leader, which is all that a checkpoint knows.
/// Each function is collective, and moves a bucket or a tensor at a time.
namespace stoker {

/// Gives every rank the leader's parameters and buffers.
void broadcast_model(const Model& model, const Group& group);

/// After a sharded update, gives every rank the parts that the others own.
void share_updated_values(const ParameterStore& parameters, const Group& group);

/// Copies on the host, named like "fc.weight.exp_avg". Empty except on the leader.
NamedTensors gather_optimizer_state(const Optimizer& optimizer, const Group& group);

/// `fill` is called on the leader alone, with each tensor of zeros and its name.
void scatter_optimizer_state(const Optimizer& optimizer, const Group& group,
                             const std::function<void(const std::string&, const at::Tensor&)>& fill);

}  // namespace stoker
