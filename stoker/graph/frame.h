#pragma once

#include "stoker/graph/graph.h"
#include "stoker/nn/linear.h"

namespace stoker::graph {

/// What a graph's parameter or buffer is in the model that is being trained.
struct Binding {
  nn::Weight weight;
  const torch::nn::Module* owner = nullptr;  ///< The module that has the tensor. A frozen norm is not in training mode.
  std::shared_ptr<nn::Linear> linear;        ///< The layer whose weight it is, if that is one of ours.
};

/// The values of one forward pass through a graph.
struct Frame {
  const Graph* graph = nullptr;
  const std::map<ValueId, Binding>* bindings = nullptr;
  at::TensorOptions options;  ///< The run's device, and the type of its master weights.
  int64_t samples = 0;
  bool is_padded = false;  ///< Whether the only sample stands in for an empty batch.
  /// Whether a graph that was exported in training mode is being evaluated, so that its dropout and norms are switched.
  bool is_switched_off = false;
  std::vector<c10::IValue> values;
  const nn::ForwardContext* context = nullptr;

  const at::Tensor& operator[](ValueId id) const { return values[id].toTensor(); }
  /// Returns an operand that is a tensor, or an undefined tensor for None.
  at::Tensor operator[](const Operand& operand) const {
    return operand.is_value() ? (*this)[operand.value] : at::Tensor();
  }
  /// Returns any operand in the form that the dispatcher takes for `type`.
  c10::IValue get(const Operand& operand, const c10::TypePtr& type) const;
  /// Returns a parameter or a buffer as the kernels take it.
  const nn::Weight& weight(const Operand& operand) const { return bindings->at(operand.value).weight; }
  /// Whether a node may change this tensor. It may not change a buffer in an evaluation, or that of a frozen norm.
  bool may_change(ValueId id) const;
  void set(ValueId id, c10::IValue value);
};

/// How a step uses a parameter as the weight of a layer.
struct LayerUse {
  ValueId weight;
  std::optional<ValueId> bias;
  nn::Purpose purpose;
  bool is_linear = false;  ///< Whether an `nn::Linear` can do the step's work.
};

/// The unit in which a graph runs: one node, or a chain of nodes that one kernel computes.
struct Step {
  std::vector<const Node*> nodes;
  std::function<void(Frame&)> run;
  std::optional<LayerUse> layer;
  bool depends_on_mode = false;  ///< Whether the step is random, or differs between training and evaluation.

  // `Program` fills these in from the nodes.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

}  // namespace stoker::graph
