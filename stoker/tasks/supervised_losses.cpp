#include "stoker/tasks/supervised_losses.h"

#include "stoker/data/tensor_schema.h"
#include "stoker/graph/program.h"
#include "stoker/graph/steps.h"
#include "stoker/kernels/precision.h"

namespace stoker {
namespace {

SummedLoss from_term(const LossTerm& term) {
  if (!term.criterion || term.weight <= 0)
    throw OptionError("losses", "must each have a criterion and a weight above 0");
  const auto sum = [term](const Tensors& outputs, const Tensors& targets) {
    if (term.output >= outputs.size())
      throw InputError("the loss {} needs output number {}, counted from 0, but the model has {}", term.name,
                       term.output, outputs.size());
    return sum_over_samples(term.criterion, outputs[term.output], targets.at(term.target));
  };
  return {term.name, term.weight, sum};
}

/// As in PyTorch, the mean is over the labels that are not ignored, each of which counts with its class's weight.
SummedLoss cross_entropy_of(const Supervised& options) {
  const at::Tensor weights =
      options.class_weights.empty() ? at::Tensor() : at::tensor(options.class_weights, at::kDouble);
  const int64_t ignored = options.ignore_index;
  const auto sum = [weights, ignored, smoothing = options.label_smoothing](const Tensors& outputs,
                                                                           const Tensors& targets) {
    const at::Tensor logits = kernels::to_fp32(outputs.at(0));
    const at::Tensor labels = targets[0].is_floating_point() ? targets[0] : targets[0].to(at::kLong);
    std::vector<int64_t> shape = logits.sizes().vec();
    if (!labels.is_floating_point() && shape.size() > 1) shape.erase(shape.begin() + 1);
    if (logits.dim() < 2 || labels.sizes() != shape || (weights.defined() && weights.numel() != logits.size(1))) {
      throw InputError(
          "cross_entropy needs logits [N, classes, ...], integer labels [N, ...] and at most one weight for each "
          "class; got logits {} and {} labels {}. Move the classes to dimension 1, or convert the labels",
          logits.sizes().vec(), labels.is_floating_point() ? "float" : "integer", labels.sizes().vec());
    }
    try {
      return at::cross_entropy_loss(logits, labels, weights.defined() ? move_to(weights, logits.options()) : weights,
                                    at::Reduction::Sum, ignored, smoothing);
    } catch (const c10::IndexError& error) {
      throw InputError("{} The model has {} classes, so a label must be from 0 to {}, or task.ignore_index",
                       error.what_without_backtrace(), logits.size(1), logits.size(1) - 1);
    }
  };
  const auto count = [weights, ignored](const Tensors& targets) {
    if (targets[0].is_floating_point())
      return static_cast<double>(targets[0].select(-std::max<int64_t>(1, targets[0].dim() - 1), 0).numel());
    const at::Tensor labels = targets[0].to(at::kLong);
    const at::Tensor counted = labels.masked_select(labels != ignored);
    if (!weights.defined()) return static_cast<double>(counted.numel());
    return weights.take(counted.clamp(0, weights.numel() - 1)).sum().item<double>();  // `sum` refuses other labels.
  };
  return {"", 1, sum, count};
}

Criterion elementwise(BuiltInLoss kind) {
  return [kind](const at::Tensor& output, const at::Tensor& target) {
    const at::Tensor x = kernels::to_fp32(output);
    // [N, 1] and [N] are the same numbers, and must not be broadcast to [N, N].
    if (x.squeeze().sizes() != target.squeeze().sizes())
      throw InputError("the loss needs a target for each of the model's outputs; got outputs {} and targets {}",
                       x.sizes().vec(), target.sizes().vec());
    const at::Tensor y = target.reshape(x.sizes()).to(x.dtype());
    if (kind == BuiltInLoss::kBinaryCrossEntropy) return at::binary_cross_entropy_with_logits(x, y);
    return kind == BuiltInLoss::kMse ? at::mse_loss(x, y) : at::l1_loss(x, y);
  };
}

/// PyTorch's losses only warn when they broadcast outputs [N, 1] and targets [N] to [N, N], and then learn the mean.
void refuse_crossed_samples(const graph::Graph& graph) {
  for (const graph::Node& node : graph.nodes) {
    if (node.name != "broadcast_tensors") continue;
    std::vector<std::vector<int64_t>> shapes;
    std::set<int64_t> batch_dimensions;  // Broadcasting counts them from the end.
    for (const graph::ValueId id : node.inputs()) {
      shapes.push_back(graph[id].shape());
      if (const auto dimension = graph.batch_dimension(id))
        batch_dimensions.insert(std::ssize(shapes.back()) - *dimension);
    }
    if (batch_dimensions.size() > 1)
      throw OptionError("loss_file",
                        "broadcasts the shapes {} of its example, so it compares each sample with all others. Give the "
                        "targets the shape of the outputs, as with y.unsqueeze(1)",
                        shapes);
  }
}

SummedLoss from_file(const fs::path& file, const std::optional<std::string>& checksum) {
  const auto program = std::make_shared<const graph::Program>(pt2::read(file), /*buffers_are_constants=*/true);
  const graph::Graph& graph = program->graph();
  if (checksum.value_or(graph.checksum) != graph.checksum)
    throw OptionError("loss_file", "is no longer the loss that the run was trained with; restore {}", file.string());
  if (std::ranges::count(graph.stored, pt2::Stored::Kind::kParameter, &graph::StoredTensor::kind) > 0)
    throw OptionError(
        "loss_file",
        "has parameters, which would not be trained; make them part of the model, and return them from it");
  refuse_crossed_samples(graph);
  for (const graph::Step& step : program->steps()) {
    if (!step.nodes.empty() && (graph::is_noise(step) || step.nodes[0]->name.ends_with("dropout")))
      throw OptionError("loss_file",
                        "draws random numbers, which only the model can; draw them there, and return them from it");
  }
  const auto sum = [program](const Tensors& outputs, const Tensors& targets) {
    Tensors inputs = outputs;
    inputs.insert(inputs.end(), targets.begin(), targets.end());
    const at::TensorOptions options = at::device(outputs.at(0).device()).dtype(kernels::full_type(outputs[0]));
    const auto criterion = [&](const at::Tensor& /*output*/, const at::Tensor& /*target*/) {
      return program->call(inputs, options).front();
    };
    return sum_over_samples(criterion, outputs[0], targets.empty() ? outputs[0] : targets[0]);
  };
  return {"", 1, sum};
}

}  // namespace

std::vector<SummedLoss> supervised_losses(const Supervised& options, const Json& schema) {
  std::vector<SummedLoss> losses;
  if (options.loss) losses.push_back(from_term({"", options.loss}));
  std::ranges::transform(options.losses, std::back_inserter(losses), from_term);
  if (options.loss_file) losses.push_back(from_file(*options.loss_file, options.checksum));

  std::optional<BuiltInLoss> kind = options.built_in;
  if (kind && !losses.empty()) throw OptionError("loss", "would be a second loss; leave it out");
  if (TensorSchema::describes(schema) && losses.empty()) {
    const TensorSchema tensors = TensorSchema::from(schema);
    if (tensors.targets != 1)
      throw OptionError("loss", "takes one target, and the data has {}; give a loss_file instead", tensors.targets);
    kind = kind.value_or(at::isFloatingType(tensors.columns.back().dtype) ? BuiltInLoss::kMse
                                                                          : BuiltInLoss::kCrossEntropy);
  }
  if (kind != BuiltInLoss::kCrossEntropy &&
      (options.label_smoothing > 0 || !options.class_weights.empty() || options.ignore_index != kernels::kNoLabel))
    throw OptionError("loss", "must be cross_entropy to use label_smoothing, class_weights or ignore_index");
  if (kind)
    losses.push_back(kind == BuiltInLoss::kCrossEntropy ? cross_entropy_of(options)
                                                        : from_term({"", elementwise(*kind)}));
  if (losses.empty()) throw OptionError("", "has no loss function; give it one");
  return losses;
}

}  // namespace stoker
