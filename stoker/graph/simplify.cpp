#include "stoker/graph/simplify.h"

#include <ATen/TensorUtils.h>

#include <numeric>

namespace stoker::graph {
namespace {

bool is_zero(const Operand& operand) { return operand.constant.isScalar() && operand.constant.toScalar().equal(0); }

/// Whether the node returns the memory of its first operand unchanged, or has no effect at all.
bool does_nothing(const Graph& graph, const Node& node) {
  if (node.name == "_assert_tensor_metadata" || node.name.starts_with("sym_constrain_range")) return true;
  if (node.name == "dropout" || node.name == "feature_dropout")
    return is_zero(node["p"]) || node["train"].constant == c10::IValue(false);
  return node.name == "slice" && node.is_plain() && node["self"].is_value() &&
         graph.are_alike(node["self"].value, node.result());
}

/// Whether the node at most copies its first operand. Every later `view` is run as a `reshape`.
bool only_copies(const Graph& graph, const Node& node) {
  if (!node.is_plain() || !node["self"].is_value()) return false;
  if (graph.mutated.contains(node["self"].value) || graph.mutated.contains(node.result())) return false;
  const c10::IValue& pad = node["pad"].constant;
  return node.name == "contiguous" ||
         (pad.isIntList() && std::ranges::all_of(pad.toIntVector(), [](int64_t width) { return width == 0; }));
}

void remove_nodes(Graph& graph, bool (*is_needless)(const Graph&, const Node&)) {
  std::map<ValueId, ValueId> replacements;
  const auto replace = [&](ValueId& id) { id = replacements.contains(id) ? replacements[id] : id; };
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    node.for_each_input(replace);
    const bool has_result = !node.results.empty() && node.results[0];
    if (!is_needless(graph, node) || (has_result && !node.operands[0].is_value())) {
      kept.push_back(node);
    } else if (has_result) {
      replacements[node.result()] = node.operands[0].value;
    }
  }
  graph.nodes = std::move(kept);
  std::ranges::for_each(graph.outputs, replace);
}

/// Whether an operator that makes a view where it can, such as `reshape` or `to`, made a copy in the export.
bool made_copy(const Graph& graph, const Node& node) {
  if (node.results.size() != 1 || !node.results[0] || node.writes) return false;
  const pt2::Value& from = graph[node.operands[0].value];
  const pt2::Value& to = graph[node.result()];
  if (node.name == "to" || node.name == "type_as" || node.name == "contiguous")
    return from.dtype != to.dtype || from.strides != to.strides || node["copy"].constant == c10::IValue(true);
  const bool reshapes =
      node.name == "reshape" || node.name == "reshape_as" || node.name == "flatten" || node.name == "ravel";
  return reshapes && !at::detail::computeStride(from.shape(), from.strides, at::IntArrayRef(to.shape()));
}

/// Returns the operand whose memory the node's results share.
std::optional<ValueId> viewed_by(const Graph& graph, const Node& node) {
  if (!node.op || node.operands.empty() || !node.operands[0].is_value()) return std::nullopt;
  // These return views, although their schemas do not say so.
  static const std::set<std::string> kUnmarked{"_unsafe_view", "atleast_1d", "atleast_2d", "atleast_3d", "type_as"};
  const bool may_view = kUnmarked.contains(node.name) || node.op->schema().arguments()[0].alias_info() != nullptr;
  return may_view && !made_copy(graph, node) ? std::optional(node.operands[0].value) : std::nullopt;
}

/// Returns the last node that reads each value. Outputs and stored tensors outlive all nodes.
std::vector<size_t> last_uses(const Graph& graph) {
  std::vector<size_t> last_use(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs()) last_use[id] = i;
  }
  for (const ValueId id : graph.outputs) last_use[id] = graph.nodes.size();
  for (const StoredTensor& tensor : graph.stored) last_use[tensor.value] = graph.nodes.size();
  return last_use;
}

/// Finds the values that share memory, and which of them are changed in place while another is still needed.
void find_mutations(Graph& graph) {
  std::vector<size_t> last_use = last_uses(graph);
  // From here on, the last use of a base covers the views that have been made of it so far.
  std::vector<ValueId> base(graph.values.size());
  std::iota(base.begin(), base.end(), 0);
  std::set<ValueId> changed;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& node = graph.nodes[i];
    const std::optional<ValueId> viewed = viewed_by(graph, node);
    if (!viewed) continue;
    const ValueId shared = base[*viewed];
    // Under `no_grad`, a tensor that is changed in place keeps its gradient, which a new one would not have.
    if (node.writes && node.has_gradients && last_use[shared] <= i) {
      node.writes = false;
      continue;
    }
    if (node.writes) changed.insert(shared);
    const StoredTensor* stored = node.writes ? graph.find_stored(shared) : nullptr;
    if (stored != nullptr && stored->kind != pt2::Stored::Kind::kBuffer) {
      graph.refuse(
          node.module,
          fmt::format(
              "changes {:.200?} in place, which a checkpoint would miss; keep such state in a persistent buffer",
              stored->name));
    }
    for (const auto& result : node.results) {
      if (!result) continue;
      base[*result] = shared;
      last_use[shared] = std::max(last_use[shared], last_use[*result]);
    }
  }
  for (ValueId id = 0; id < base.size(); ++id) {
    if (changed.contains(base[id])) graph.mutated[id] = base[id];
  }
}

/// Has the graph change a copy of an input, because the batch may be used again.
void copy_mutated_inputs(Graph& graph) {
  for (ValueId& input : graph.inputs) {
    if (!graph.mutated.contains(input)) continue;
    graph.values.push_back(graph.values[input]);
    const ValueId copy = std::exchange(input, graph.values.size() - 1);
    graph.nodes.insert(graph.nodes.begin(), {find_operator("torch.ops.aten.clone.default"),
                                             nullptr,
                                             "clone",
                                             {{Operand::Kind::kValue, {}, input}, {}},
                                             {copy}});
  }
}

}  // namespace

void simplify(Graph& graph) {
  remove_nodes(graph, does_nothing);
  find_mutations(graph);
  copy_mutated_inputs(graph);
  remove_nodes(graph, only_copies);
}

}  // namespace stoker::graph
