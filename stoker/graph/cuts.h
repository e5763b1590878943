#pragma once

#include "stoker/graph/program.h"

/// Cuts a program's steps into blocks, at places where few values are live.
namespace stoker::graph {

/// Consecutive steps, with the values that they take from the block before and pass to the next.
struct Segment {
  Range steps;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::set<ValueId> stored;  ///< The parameters that the steps use, and the buffers that they are the first to use.
};

/// Returns the steps of the layers that produce the program's outputs.
std::vector<int64_t> find_heads(const Program& program);

/// Cuts at the narrowest place among each few layers, and before the heads.
std::vector<Segment> cut(const Program& program);

/// Cuts another export of the same module into as many segments, each of which starts before the first use of a tensor
/// that `owners` gives to it. `owners` maps the names of parameters and buffers to segment numbers.
std::vector<Segment> cut_like(const Program& program, const std::map<std::string, size_t>& owners, size_t count);

}  // namespace stoker::graph
