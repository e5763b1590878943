#pragma once

#include "stoker/graph/frame.h"

/// The ways to run the nodes of a graph. The graph must outlive the steps.
namespace stoker::graph {

/// Follows the edges of a graph, to find chains of nodes that can run as one step.
class Chains {
 public:
  explicit Chains(const Graph& of);

  /// Returns the only node that uses the result of `node`, if both are plain and it has this name. Otherwise it returns
  /// null. An empty `name` stands for any.
  const Node* next(const Node& node, std::string_view name = "") const;

  const Graph& graph;
  std::set<const Node*> claimed;  ///< The nodes that are part of a step already.

 private:
  std::vector<std::vector<const Node*>> users_;  // An output of the graph has a null user.
};

/// Returns a step that runs `node`, and perhaps some that follow it, on Stoker's kernels, if they have one for it.
std::optional<Step> tuned_step(const Node& node, const Chains& chains);

/// Returns a step for a node that draws random numbers, which it takes from Stoker's counter-based generator.
std::optional<Step> random_step(const Node& node, const Chains& chains);
/// Whether the step draws numbers that `Frame::is_switched_off` does not turn off, since their purpose is unknown.
bool is_noise(const Step& step);

/// Returns a step that runs any node through LibTorch's dispatcher.
Step dispatched_step(const Node& node, const Graph& graph);

/// A place where random numbers are drawn. A node that has several numbers them.
struct Site {
  const Node& node;
  int64_t number = 0;
};

/// Returns a site's dropout for a tensor that starts with the batch dimension. `rows` has all of its sizes but the
/// last.
kernels::Dropout dropout_of(const Frame& frame, Site site, double rate, at::IntArrayRef rows);
/// Applies a site's dropout to `x`, which has its samples along `batch_dimension`.
at::Tensor drop(const Frame& frame, Site site, double rate, const at::Tensor& x,
                std::optional<int64_t> batch_dimension);

/// Returns a step for the layers of a recurrent network, if `node` is one.
std::optional<Step> recurrent_step(const Node& node, const Graph& graph);
/// Calls the node's operator with these arguments, and returns its results.
torch::jit::Stack call(const Node& node, torch::jit::Stack arguments);
/// Returns the arguments of a node in the form that `call` takes.
torch::jit::Stack arguments_of(const Node& node, const Frame& frame);

}  // namespace stoker::graph
