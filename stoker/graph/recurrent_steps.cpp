// LSTMs, GRUs and plain recurrent networks. They run one layer at a time, so that the dropout between the layers is
// Stoker's, and an LSTM's layers get the tuned kernel.
#include "stoker/graph/steps.h"
#include "stoker/kernels/padded_ops.h"

namespace stoker::graph {
namespace {

/// The positions of the arguments that all of these operators have.
enum RecurrentArgument : uint8_t {
  kInput,
  kState,
  kParameters,
  kHasBiases,
  kLayers,
  kRate,
  kTrains,
  kBidirectional,
  kBatchFirst
};

/// Runs one layer on the sequence [T, N, features] and the initial states in `inputs`, and returns the new ones.
Tensors run_layer(const Node& node, torch::jit::Stack arguments, const Tensors& inputs, const Tensors& parameters) {
  const bool is_lstm = node.name == "lstm";
  if (is_lstm && arguments[kHasBiases].toBool() && std::ssize(parameters) == 4 * inputs[1].size(0)) {
    const auto [sequence, hidden, cell] = kernels::lstm({inputs[0], inputs[1], inputs[2]}, parameters);
    return {sequence, hidden, cell};
  }
  arguments[kInput] = inputs[0];
  arguments[kState] = is_lstm ? c10::IValue(Tensors{inputs[1], inputs[2]}) : c10::IValue(inputs[1]);
  arguments[kParameters] = parameters;
  arguments[kLayers] = 1;
  arguments[kRate] = 0.0;
  arguments[kTrains] = at::GradMode::is_enabled();
  arguments[kBatchFirst] = false;
  Tensors outputs;
  for (const c10::IValue& result : call(node, std::move(arguments))) outputs.push_back(result.toTensor());
  return outputs;
}

void run_layers(const Node& node, Frame& frame) {
  const at::AutoGradMode gradients(at::GradMode::is_enabled() && node.has_gradients);
  const torch::jit::Stack arguments = arguments_of(node, frame);
  const Tensors initial =
      node.name == "lstm" ? arguments[kState].toTensorVector() : Tensors{arguments[kState].toTensor()};
  const Tensors parameters = arguments[kParameters].toTensorVector();
  const int64_t layers = arguments[kLayers].toInt();
  TORCH_CHECK(
      layers > 0 && initial.size() == (node.name == "lstm" ? 2 : 1) && node.results.size() == 1 + initial.size(),
      "its layers or states are wrong");
  const int64_t batch = arguments[kBatchFirst].toBool() ? 0 : 1;
  const double rate = arguments[kTrains].toBool() ? arguments[kRate].toDouble() : 0;

  at::Tensor sequence = arguments[kInput].toTensor().transpose(batch, 1);
  std::vector<Tensors> finals(initial.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && rate > 0) sequence = drop(frame, {node, layer}, rate, sequence, 1);
    Tensors inputs{sequence};
    for (const at::Tensor& state : initial) inputs.push_back(state.chunk(layers).at(static_cast<size_t>(layer)));
    const Range own = Range{0, std::ssize(parameters)}.part(layer, layers);
    const Tensors outputs =
        run_layer(node, arguments, inputs, {parameters.begin() + own.begin, parameters.begin() + own.end});
    sequence = outputs[0];
    for (size_t i = 0; i < finals.size(); ++i) finals[i].push_back(outputs[i + 1]);
  }
  for (size_t i = 0; i < node.results.size(); ++i) {
    if (const auto id = node.results[i]) frame.set(*id, i == 0 ? sequence.transpose(batch, 1) : at::cat(finals[i - 1]));
  }
}

}  // namespace

std::optional<Step> recurrent_step(const Node& node, const Graph& graph) {
  if (node.find("bidirectional") == nullptr) return std::nullopt;
  if (node.find("batch_first") == nullptr)
    graph.refuse(node.module, "runs on a packed sequence; pad the sequences instead");
  return Step{{&node}, [&node](Frame& frame) { run_layers(node, frame); }, dispatched_step(node, graph).layer, true};
}

}  // namespace stoker::graph
