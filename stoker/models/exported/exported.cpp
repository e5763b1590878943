#include "stoker/models/exported/exported.h"

#include "stoker/graph/steps.h"
#include "stoker/models/exported/inputs.h"
#include "stoker/models/exported/modules.h"

namespace stoker {
namespace {

/// A graph that is cut into blocks, and whose tensors are those of the model.
struct BoundProgram {
  std::unique_ptr<graph::Program> program;
  std::vector<graph::Segment> segments;
  std::map<graph::ValueId, graph::Binding> bindings;
  exported::InputAdapter adapt_inputs;

  Tensors run_block(size_t block, const Tensors& activations, const nn::ForwardContext& context) const {
    const graph::Segment& segment = segments[block];
    graph::Frame frame = *context.prologue;
    frame.context = &context;
    for (const graph::ValueId id : segment.stored) frame.values[id] = bindings.at(id).weight.tensor();
    for (size_t i = 0; i < segment.inputs.size(); ++i) frame.values[segment.inputs[i]] = activations.at(i);
    program->run(segment.steps, frame);
    Tensors outputs;
    for (const graph::ValueId id : segment.outputs) {
      at::Tensor& output = outputs.emplace_back(frame[id]);
      if (block + 1 < segments.size()) continue;
      // A single number, such as a module's own loss, is repeated so that the output has a row for each sample.
      if (output.dim() == 0) output = output.expand({frame.samples}).contiguous();
      if (frame.is_padded) output = output.slice(0, 0, 0);
    }
    return outputs;
  }
};

/// The graph for training, and after it any other one for evaluations.
using BoundPrograms = std::vector<BoundProgram>;

/// Throws if evaluating the training graph with its dropout and norms switched could give a wrong result.
void check_modes(const graph::Program& program) {
  const graph::Graph& graph = program.graph();
  if (program.is_in_evaluation_mode()) {
    throw OptionError(
        "file",
        "was exported in evaluation mode, so its dropout and batch norms would not train. Call "
        "model.train() before exporting it. If that mode is meant, give the same file as model.eval_file");
  }
  for (const graph::Step& step : program.steps()) {
    if (!graph::is_noise(step)) continue;
    graph.refuse(step.nodes[0]->module,
                 fmt::format("calls {}, and the file does not say whether an evaluation does too. Export the model "
                             "a second time after model.eval(), and give that file as model.eval_file",
                             step.nodes[0]->name));
  }
}

void check_same_module(const graph::Graph& training, const graph::Graph& evaluation,
                       const std::map<std::string, at::Tensor>& state) {
  for (const graph::StoredTensor& tensor : evaluation.stored) {
    if (tensor.kind == pt2::Stored::Kind::kConstant) continue;
    const auto found = std::ranges::find(training.stored, tensor.name, &graph::StoredTensor::name);
    if (found == training.stored.end() || found->kind != tensor.kind ||
        state.at(tensor.name).sizes() != tensor.contents.sizes())
      throw OptionError("eval_file", "must be the same module as model.file, but their tensors {:.200?} differ",
                        tensor.name);
  }
}

/// Returns the block that holds each parameter and buffer: the first that uses it, or else the last.
std::map<std::string, size_t> find_owners(const BoundProgram& training) {
  std::map<std::string, size_t> owners;
  for (const graph::StoredTensor& tensor : training.program->graph().stored) {
    size_t& block = owners[tensor.name];
    while (block + 1 < training.segments.size() && !training.segments[block].stored.contains(tensor.value)) ++block;
  }
  return owners;
}

/// Names the layers that produce the outputs, which `init.from` may replace, LoRA trains whole, and Muon leaves out.
void name_heads(const graph::Program& program, Model& model) {
  for (const int64_t index : graph::find_heads(program)) {
    const auto& layer = program.steps()[static_cast<size_t>(index)].layer;
    const graph::Graph& graph = program.graph();
    if (!layer || std::ranges::count(graph.stored, layer->weight, &graph::StoredTensor::value) > 1) continue;
    const std::string& name = graph.find_stored(layer->weight)->name;
    if (name.ends_with(".weight")) model.import_rules.heads.push_back(name.substr(0, name.rfind('.')));
  }
  if (!model.import_rules.heads.empty()) model.output_layer = model.import_rules.heads.back();
}

void add_blocks(const std::shared_ptr<const BoundPrograms>& programs, const exported::Modules& modules, Model& model) {
  for (size_t block = 0; block < programs->front().segments.size(); ++block) {
    const auto forward = [programs, block](const Tensors& activations, const nn::ForwardContext& context) {
      const bool is_first = context.prologue->graph == &programs->front().program->graph();
      return (is_first ? programs->front() : programs->back()).run_block(block, activations, context);
    };
    model.add({"", modules.of_block(block), forward, modules.borrowed_by(block)});
  }

  const std::vector<nn::Parameter> parameters = model.parameters();
  const auto typed =
      std::ranges::find_if(parameters, [](const nn::Parameter& parameter) { return parameter.tensor.requires_grad(); });
  if (typed == parameters.end())
    throw OptionError("file", "has nothing to train; export a module whose parameters require gradients");
  const graph::StoredTensor* batch_state = programs->front().program->find_batch_state();
  model.prepare = [programs, batch_state, root = modules.of_block(0), tensor = typed->tensor](
                      const Tensors& inputs, nn::ForwardContext& context) {
    if (batch_state != nullptr && context.mesh.data.size() > 1) {
      throw InputError(
          "the model updates its buffer {:.200?} from each batch, so data ranks would disagree about it; set "
          "parallel.data=1",
          batch_state->name);
    }
    const BoundProgram& bound = root->is_training() ? programs->front() : programs->back();
    const at::TensorOptions options =
        at::device(tensor.device()).dtype(at::promote_types(tensor.scalar_type(), at::kFloat));
    auto frame = std::make_shared<graph::Frame>(bound.program->start(bound.adapt_inputs(inputs), options));
    frame->bindings = &bound.bindings;
    frame->is_switched_off = !root->is_training() && programs->size() == 1;
    context.prologue = std::move(frame);
    return inputs;
  };
}

}  // namespace

void ExportedOptions::describe(Fields& fields) {
  fields.add("file", file, "The module, exported in training mode with a dynamic batch size").required().may_change();
  fields
      .add("eval_file", eval_file,
           "The same module, exported in evaluation mode. With none, an evaluation switches the dropout and the norms "
           "of file")
      .or_word("none")
      .may_change();
  fields.add("checksum", checksum, "Stoker sets this to identify the contents of both files").or_word("auto");
}

std::unique_ptr<Model> ExportedOptions::build(const Model::Context& context) const {
  const auto programs = std::make_shared<BoundPrograms>(eval_file ? 2 : 1);
  BoundProgram& training = programs->front();
  training.program = std::make_unique<graph::Program>(pt2::read(file));
  training.segments = graph::cut(*training.program);
  const std::map<std::string, at::Tensor> state = training.program->release_state();
  const std::map<std::string, size_t> owners = find_owners(training);
  std::string found = training.program->graph().checksum;
  if (eval_file) {
    BoundProgram& evaluation = programs->back();
    evaluation.program = std::make_unique<graph::Program>(pt2::read(*eval_file));
    check_same_module(training.program->graph(), evaluation.program->graph(), state);
    evaluation.program->release_state();
    evaluation.segments = graph::cut_like(*evaluation.program, owners, training.segments.size());
    found += evaluation.program->graph().checksum;
  } else {
    check_modes(*training.program);
  }
  if (checksum.value_or(found) != found)
    throw OptionError("file", "is no longer the model that the run was trained with; restore {}", file.string());

  exported::Modules modules(training.segments.size());
  for (const BoundProgram& bound : *programs) modules.note_uses(*bound.program, bound.segments);
  modules.declare(training.program->graph(), owners, state);
  for (BoundProgram& bound : *programs) {
    bound.bindings = modules.bindings_for(bound.program->graph());
    bound.adapt_inputs = exported::adapt_inputs(*bound.program, context.schema);
  }
  auto model = std::make_unique<Model>();
  add_blocks(programs, modules, *model);
  name_heads(*training.program, *model);
  exported::load_initial_weights(state, *model);
  return model;
}

}  // namespace stoker
