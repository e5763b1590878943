#include "stoker/models/exported/modules.h"

#include "stoker/kernels/precision.h"
#include "stoker/runtime/dry_run.h"

namespace stoker::exported {
namespace {

std::string parent_of(const std::string& path) {
  return path.substr(0, path.find('.') == std::string::npos ? 0 : path.rfind('.'));
}
std::string last_part_of(const std::string& path) { return path.substr(path.rfind('.') + 1); }

/// Returns the values that a gradient can reach from the outputs. PyTorch's optimizers do not decay other parameters.
std::set<graph::ValueId> reached_by_gradients(const graph::Graph& graph) {
  std::set<graph::ValueId> reached(graph.outputs.begin(), graph.outputs.end());
  const auto has_gradient = [&](std::optional<graph::ValueId> id) {
    return id && reached.contains(*id) && graph[*id].kind == pt2::Value::Kind::kTensor &&
           !at::isIntegralType(graph.dtype(*id), /*includeBool=*/true);
  };
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const graph::Node& node = graph.nodes[i];
    if (node.writes || (node.has_gradients && node.name != "detach" && std::ranges::any_of(node.results, has_gradient)))
      std::ranges::copy(node.inputs(), std::inserter(reached, reached.end()));
  }
  return reached;
}

}  // namespace

/// A module without a forward pass of its own.
class Container final : public nn::Layer {
 public:
  using Layer::declare;
  using Layer::tie;

  /// Returns the container at a dotted path below this one, and makes it if necessary.
  Container& at(const std::string& path) {
    if (path.empty()) return *this;
    Container& parent = at(parent_of(path));
    std::shared_ptr<Container>& child = parent.containers_[last_part_of(path)];
    if (!child) child = parent.register_module(last_part_of(path), std::make_shared<Container>());
    return *child;
  }

 private:
  std::map<std::string, std::shared_ptr<Container>> containers_;
};

Modules::Modules(size_t blocks) : roots_(blocks) {
  std::ranges::generate(roots_, [] { return std::make_shared<Container>(); });
}

void Modules::Uses::note_use(const graph::Graph& graph, const graph::Step& step, graph::ValueId id) {
  const auto name_of = [&](std::optional<graph::ValueId> one) { return one ? graph.find_stored(*one)->name : ""; };
  const graph::LayerUse layer = step.layer.value_or(graph::LayerUse{graph.values.size()});
  const bool is_in_layer = (layer.weight == id || layer.bias == id) && std::ranges::count(step.inputs, id) == 1;
  is_read_directly |= !is_in_layer || layer.purpose.role == nn::Role::kOther;
  has_other_uses |= !is_in_layer || !layer.is_linear;
  if (is_in_layer && layer.is_linear) linear_layers.insert(name_of(layer.weight) + " " + name_of(layer.bias));
  const bool has_role = layer.weight == id || layer.purpose.role == nn::Role::kLayerNorm;
  if (step.layer && !purpose) purpose = is_in_layer && has_role ? layer.purpose : nn::Purpose();
}

void Modules::note_uses(const graph::Program& program, const std::vector<graph::Segment>& segments) {
  const graph::Graph& graph = program.graph();
  const std::set<graph::ValueId> trained =
      std::exchange(has_training_graph_, true) ? std::set<graph::ValueId>() : reached_by_gradients(graph);
  for (size_t block = 0; block < segments.size(); ++block) {
    for (const int64_t index : segments[block].steps.numbers()) {
      const graph::Step& step = program.steps()[static_cast<size_t>(index)];
      for (const graph::ValueId id : step.inputs) {
        const graph::StoredTensor* tensor = graph.find_stored(id);
        if (tensor == nullptr || tensor->kind != pt2::Stored::Kind::kParameter) continue;
        Uses& uses = uses_[tensor->name];
        uses.blocks.insert(block);
        uses.is_trained |= trained.contains(id) && tensor->requires_grad;
        uses.note_use(graph, step, id);
      }
    }
  }
}

/// A weight that LibTorch's operators read has no role, because a role lets it be stored in another format.
nn::Purpose Modules::purpose_of(const std::string& name, const at::Tensor& values) const {
  const Uses& uses = uses_.at(name);
  const nn::Purpose purpose =
      uses.purpose.value_or(nn::Purpose{values.dim() > 1 ? nn::Role::kAdditive : nn::Role::kOther});
  if (!uses.is_read_directly || !uses.purpose) return purpose;
  return {purpose.role == nn::Role::kEmbedding ? nn::Role::kAdditive : nn::Role::kOther};
}

bool Modules::declare_linear(const graph::Graph& graph, const graph::StoredTensor& weight,
                             const std::map<std::string, at::Tensor>& state) {
  const std::string path = parent_of(weight.name);
  if (weight.name != path + ".weight") return false;
  const bool has_bias = state.contains(path + ".bias");
  const std::set<std::string> layers{weight.name + " " + (has_bias ? path + ".bias" : "")};
  for (auto inside = state.lower_bound(path + "."); inside != state.end() && inside->first.starts_with(path + ".");
       ++inside) {
    const Uses& uses = uses_[inside->first];
    // An adapter is added after the blocks are made, so no other block could borrow it.
    if (uses.has_other_uses || uses.linear_layers != layers || uses.blocks.size() != 1) return false;
    const auto tensor = std::ranges::find(graph.stored, inside->first, &graph::StoredTensor::name);
    if (std::ranges::count(graph.stored, tensor->value, &graph::StoredTensor::value) > 1) return false;
  }
  const at::Tensor& matrix = state.at(weight.name);
  if (has_bias && state.at(path + ".bias").numel() != matrix.size(0)) return false;
  const auto linear = std::make_shared<nn::Linear>(
      nn::LinearOptions{nn::Division::none(matrix.size(1)), nn::Division::none(matrix.size(0)), has_bias});
  roots_[uses_.at(weight.name).owner]->at(parent_of(path)).register_module(last_part_of(path), linear);
  bindings_[weight.name] = {linear->weight(), linear.get(), linear};
  if (has_bias) bindings_[path + ".bias"] = {linear->named_parameters()["bias"], linear.get()};
  return true;
}

void Modules::declare(const graph::Graph& graph, const std::map<std::string, size_t>& owners,
                      const std::map<std::string, at::Tensor>& state) {
  for (const auto& [name, block] : owners) uses_[name].owner = block;
  for (const graph::StoredTensor& tensor : graph.stored) {
    if (tensor.kind == pt2::Stored::Kind::kParameter) declare_linear(graph, tensor, state);
  }
  for (const graph::StoredTensor& tensor : graph.stored) {
    if (tensor.kind == pt2::Stored::Kind::kConstant || bindings_.contains(tensor.name)) continue;
    Container& module = roots_[owners.at(tensor.name)]->at(parent_of(tensor.name));
    const std::string own = last_part_of(tensor.name);
    const std::string& original = graph.find_stored(tensor.value)->name;
    const at::Tensor& values = state.at(tensor.name);
    graph::Binding& binding = bindings_[tensor.name] =
        original == tensor.name ? graph::Binding{{}, &module} : bindings_.at(original);
    if (tensor.kind == pt2::Stored::Kind::kBuffer) {
      if (original == tensor.name)
        binding.weight = (values.is_floating_point() ? kernels::to_fp32(values) : values).to(DryRun::device());
      module.register_buffer(own, binding.weight.tensor());
    } else if (original == tensor.name) {
      binding.weight =
          module.declare(own, values.sizes(), nn::Initializer::constant(0), purpose_of(tensor.name, values));
    } else {
      module.tie(own, dynamic_cast<const nn::Layer&>(*binding.owner), last_part_of(original));
    }
  }
  // PyTorch's optimizers skip a parameter that gets no gradient, so weight decay must not change it here either.
  for (const graph::StoredTensor& tensor : graph.stored) {
    if (tensor.kind == pt2::Stored::Kind::kParameter && !uses_[graph.find_stored(tensor.value)->name].is_trained)
      bindings_.at(tensor.name).weight.tensor().set_requires_grad(false);
  }
}

std::map<graph::ValueId, graph::Binding> Modules::bindings_for(const graph::Graph& graph) const {
  std::map<graph::ValueId, graph::Binding> bindings;
  for (const graph::StoredTensor& tensor : graph.stored) {
    if (tensor.kind != pt2::Stored::Kind::kConstant) bindings.emplace(tensor.value, bindings_.at(tensor.name));
  }
  return bindings;
}

std::shared_ptr<torch::nn::Module> Modules::of_block(size_t block) const { return roots_.at(block); }

Tensors Modules::borrowed_by(size_t block) const {
  Tensors borrowed;
  for (const auto& [name, uses] : uses_) {
    if (uses.blocks.contains(block) && uses.owner != block) borrowed.push_back(bindings_.at(name).weight.tensor());
  }
  return borrowed;
}

void load_initial_weights(const std::map<std::string, at::Tensor>& state, const Model& model) {
  if (DryRun::device().is_meta()) return;
  LazyStateDict weights;
  for (const nn::Parameter& parameter : model.parameters()) {
    // The tensor takes the archive's memory, and keeps float64 if that is its type.
    parameter.tensor.set_data(kernels::to_fp32(state.at(parameter.name)));
    weights[parameter.name] = [tensor = parameter.tensor] { return tensor; };
  }
  model.assign(weights);
}

}  // namespace stoker::exported
