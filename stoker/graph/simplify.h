#pragma once

#include "stoker/graph/graph.h"

namespace stoker::graph {

/// Prepares a graph for fusing and cutting, without changing its results.
///
/// It removes the nodes that do nothing, such as a dropout of rate 0. It makes an in-place operator return a new tensor
/// wherever nothing can tell the difference, which is nearly everywhere. The tensors that are still changed in place
/// are listed in `Graph::mutated`, and run with the strides and in the order that they had in PyTorch.
void simplify(Graph& graph);

}  // namespace stoker::graph
