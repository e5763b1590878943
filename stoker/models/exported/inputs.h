#pragma once

#include "stoker/base/json.h"
#include "stoker/graph/program.h"

namespace stoker::exported {

/// Turns a task's inputs into those of a graph.
using InputAdapter = std::function<Tensors(const Tensors&)>;

/// Returns the adapter for data of this schema, and throws if the program does not fit the data. Images are passed as
/// they are. Texts are padded, and given to the inputs whose names say so. Named tensors are matched by their names.
InputAdapter adapt_inputs(const graph::Program& program, const Json& schema);

}  // namespace stoker::exported
