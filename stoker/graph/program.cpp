#include "stoker/graph/program.h"

#include "stoker/base/error.h"
#include "stoker/graph/simplify.h"
#include "stoker/graph/steps.h"

namespace stoker::graph {
namespace {

bool was_in_evaluation_mode(const Graph& graph) {
  std::set<bool> modes;
  for (const Node& node : graph.nodes) {
    if (node.name == "batch_norm" && node["running_mean"].is_value())
      modes.insert(node["training"].constant == c10::IValue(true));
    if (node.name.ends_with("dropout")) modes.insert(node["train"].constant == c10::IValue(true));
  }
  return modes == std::set{false};
}

std::string describe(const Graph& graph, ValueId id) {
  std::vector<std::string> sizes;
  for (const pt2::Size& size : graph[id].sizes)
    sizes.push_back(size.expression.empty() ? std::to_string(size.example) : "any");
  return fmt::format("{} [{}]", c10::getDtypeNames(graph.dtype(id)).first, fmt::join(sizes, ", "));
}

}  // namespace

Program::Program(pt2::Program exported, bool buffers_are_constants)
    : graph_(std::move(exported)), is_in_evaluation_mode_(was_in_evaluation_mode(graph_)) {
  for (StoredTensor& tensor : graph_.stored) {
    if (buffers_are_constants && tensor.kind == pt2::Stored::Kind::kBuffer) tensor.kind = pt2::Stored::Kind::kConstant;
  }
  simplify(graph_);
  in_prologue_.resize(graph_.values.size());
  last_use_.resize(graph_.values.size(), -1);
  for (const ValueId input : graph_.inputs) in_prologue_[input] = true;
  for (const StoredTensor& tensor : graph_.stored)
    in_prologue_[tensor.value] = tensor.kind == pt2::Stored::Kind::kConstant;

  Chains chains(graph_);
  std::map<const Node*, Step> by_last_node;
  for (const Node& node : graph_.nodes) {
    if (chains.claimed.contains(&node)) continue;
    std::optional<Step> step = tuned_step(node, chains);
    if (!step) step = random_step(node, chains);
    if (!step) step = recurrent_step(node, graph_);
    if (!step) step = dispatched_step(node, graph_);
    chains.claimed.insert(step->nodes.begin(), step->nodes.end());
    const Node* last = step->nodes.back();
    by_last_node.emplace(last, std::move(*step));
  }
  for (auto& [node, step] : by_last_node) add(std::move(step));
  steps_.push_back({.run = [](Frame& /*frame*/) {}, .inputs = graph_.outputs});
  for (const ValueId output : graph_.outputs) last_use_[output] = std::ssize(steps_) - 1;
}

void Program::add(Step step) {
  for (const Node* node : step.nodes) {
    for (const ValueId input : node->inputs()) {
      if (std::erase(step.outputs, input) == 0) step.inputs.push_back(input);
    }
    for (const auto& result : node->results) {
      if (result) step.outputs.push_back(*result);
    }
  }
  const bool is_early = !step.depends_on_mode &&
                        std::ranges::all_of(step.inputs, [&](ValueId id) { return in_prologue_[id]; }) &&
                        std::ranges::none_of(step.outputs, [&](ValueId id) { return graph_.mutated.contains(id); });
  for (const ValueId output : step.outputs) in_prologue_[output] = is_early;
  for (const ValueId input : step.inputs) last_use_[input] = is_early ? last_use_[input] : std::ssize(steps_);
  (is_early ? prologue_ : steps_).push_back(std::move(step));
}

const StoredTensor* Program::find_batch_state() const {
  std::set<ValueId> from_batch(graph_.inputs.begin(), graph_.inputs.end());
  for (const Node& node : graph_.nodes) {
    if (std::ranges::none_of(node.inputs(), [&](ValueId id) { return from_batch.contains(id); })) continue;
    for (const auto& result : node.results) {
      if (result) from_batch.insert(*result);
    }
    if (!node.writes) continue;
    const ValueId changed = graph_.mutated.at(node.operands[0].value);
    if (const StoredTensor* buffer = graph_.find_stored(changed)) return buffer;
    from_batch.insert(changed);
  }
  return nullptr;
}

std::map<std::string, at::Tensor> Program::release_state() {
  std::map<std::string, at::Tensor> state;
  for (StoredTensor& tensor : graph_.stored) {
    if (tensor.kind != pt2::Stored::Kind::kConstant) state[tensor.name] = std::move(tensor.contents);
  }
  return state;
}

void Program::check_inputs(const Tensors& inputs) const {
  if (inputs.size() != graph_.inputs.size())
    throw InputError("{} takes {} tensors, but gets {}; export it with the inputs that the data has", graph_.file,
                     graph_.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph_.inputs[i];
    const std::vector<pt2::Size>& sizes = graph_[id].sizes;
    const std::string name = fmt::format("{}: the input {:.100?}", graph_.file, graph_[id].name);
    if (sizes.empty() || sizes[0].expression.empty()) {
      throw InputError(
          "{} has no dynamic batch size. Export it with an example of at least 2 samples, and with "
          "dynamic_shapes=[{{0: torch.export.Dim.DYNAMIC}}], which has an entry for each input",
          name);
    }
    bool fits =
        inputs[i].dim() == std::ssize(sizes) && inputs[i].is_floating_point() == at::isFloatingType(graph_.dtype(id));
    for (size_t d = 0; fits && d < sizes.size(); ++d) {
      const int64_t given = inputs[i].size(static_cast<int64_t>(d));
      fits = !sizes[d].expression.empty() || given == sizes[d].example;
      for (const std::string& symbol :
           sizes[d].expression.starts_with("Symbol") ? symbols_in(sizes[d]) : std::set<std::string>()) {
        if (const auto bound = graph_.upper_bounds.find(symbol);
            bound != graph_.upper_bounds.end() && given > bound->second)
          throw InputError("{} was exported for at most {} in dimension {}, but gets {}; raise the max of that Dim",
                           name, bound->second, d, given);
      }
    }
    if (!fits) {
      throw InputError(
          "{} was exported as {}, but gets {} {}; export the model with an example of the data, or change the data",
          name, describe(graph_, id), c10::getDtypeNames(inputs[i].scalar_type()).first, inputs[i].sizes().vec());
    }
  }
}

Frame Program::start(const Tensors& inputs, const at::TensorOptions& options) const {
  static const std::map<ValueId, Binding> kNoBindings;
  static const nn::ForwardContext kNoContext;
  check_inputs(inputs);
  std::vector<c10::IValue>& constants =
      constants_[fmt::format("{} {}", options.device().str(), options.dtype().name())];
  if (constants.empty()) {
    constants.resize(graph_.values.size());
    for (const StoredTensor& tensor : graph_.stored) {
      if (tensor.kind != pt2::Stored::Kind::kConstant) continue;
      constants[tensor.value] = graph_.dtype(tensor.value) == graph_.float_type
                                    ? move_to(tensor.contents, options)
                                    : upload(tensor.contents, options.device());
    }
  }
  // A graph cannot reshape an empty batch, so that is run as one sample of zeros.
  const bool is_empty = inputs[0].size(0) == 0;
  Frame frame{&graph_,  &kNoBindings, options,   is_empty ? 1 : inputs[0].size(0),
              is_empty, false,        constants, &kNoContext};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph_.inputs[i];
    at::Tensor input = move_to(inputs[i], options);
    if (!input.is_floating_point()) input = input.to(graph_.dtype(id));
    std::vector<int64_t> shape = input.sizes().vec();
    shape[0] = 1;
    frame.values[id] = is_empty ? input.new_zeros(shape) : input;
  }
  for (const Step& step : prologue_) run(step, frame);
  for (ValueId id = 0; id < frame.values.size(); ++id) {
    if (last_use_[id] < 0) frame.values[id] = {};
  }
  return frame;
}

void Program::run(const Step& step, Frame& frame) const {
  try {
    step.run(frame);
  } catch (c10::Error& error) {
    const Node& node = *step.nodes.at(0);
    error.add_context(fmt::format("in {} of the module {:.200?} in {}", node.name, node.module, graph_.file));
    throw;
  }
}

void Program::run(Range steps, Frame& frame) const {
  for (int64_t index = steps.begin; index < steps.end; ++index) {
    const Step& step = steps_[static_cast<size_t>(index)];
    run(step, frame);
    for (const auto* ids : {&step.inputs, &step.outputs}) {
      for (const ValueId id : *ids) {
        if (last_use_[id] <= index && &step != &steps_.back()) frame.values[id] = {};
      }
    }
  }
}

Tensors Program::call(const Tensors& inputs, const at::TensorOptions& options) const {
  Frame frame = start(inputs, options);
  run({0, std::ssize(steps_)}, frame);
  Tensors outputs;
  for (const ValueId id : graph_.outputs) outputs.push_back(frame[id]);
  return outputs;
}

}  // namespace stoker::graph
