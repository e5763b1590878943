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

/// What training goes on from, besides the model.
struct TrainingState {
  NamedTensors by_element;  ///< See `Optimizer::state`.
  NamedTensors whole;       ///< The same on every rank.
};

/// Copies on the host, named like "fc.weight.exp_avg". Empty except on the leader.
NamedTensors gather_state(const TrainingState& state, const ParameterStore& parameters, const Group& group);

/// Fills a tensor with the state of that name.
using StateReader = std::function<void(const std::string& name, const at::Tensor& tensor)>;

/// `read` is called on the leader alone.
void scatter_state(const TrainingState& state, const ParameterStore& parameters, const Group& group,
                   const StateReader& read);

}  // namespace stoker
