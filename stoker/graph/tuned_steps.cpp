// Matches nodes, and their usual chains, onto Stoker's kernels.
#include "stoker/graph/steps.h"
#include "stoker/kernels/padded_ops.h"
#include "stoker/kernels/precision.h"
#include "stoker/kernels/sequence_ops.h"

namespace stoker::graph {
namespace {

using kernels::Activation;
using Compute = std::function<at::Tensor(const Frame&)>;

Step chain_step(std::vector<const Node*> nodes, Compute compute, std::optional<LayerUse> layer = {}) {
  const ValueId result = nodes.back()->result();
  return {std::move(nodes), [result, compute = std::move(compute)](Frame& frame) { frame.set(result, compute(frame)); },
          layer};
}

std::optional<double> number_in(const Operand& operand) {
  return operand.constant.isScalar() ? std::optional(operand.constant.toScalar().toDouble()) : std::nullopt;
}

/// Returns a setting of a window, if it is the same along both axes.
std::optional<int64_t> square_in(const Operand& operand) {
  const std::vector<int64_t> sides =
      operand.constant.isIntList() ? operand.constant.toIntVector() : std::vector<int64_t>();
  return !sides.empty() && sides.size() <= 2 && sides.front() == sides.back() && sides[0] >= 0 ? std::optional(sides[0])
                                                                                               : std::nullopt;
}

bool is_list(const Operand& operand, const std::vector<int64_t>& items) {
  return operand.constant.isIntList() && operand.constant.toIntVector() == items;
}

bool is_true(const Operand& operand) { return operand.constant == c10::IValue(true); }

std::optional<ValueId> value_in(const Operand& operand) {
  return operand.is_value() ? std::optional(operand.value) : std::nullopt;
}

Activation activation_of(const Node* node) {
  if (node == nullptr) return Activation::kNone;
  if (node->name == "gelu")
    return (*node)["approximate"].constant == c10::IValue("tanh") ? Activation::kGeluTanh : Activation::kGelu;
  if (node->name == "hardtanh" && number_in((*node)["min_val"]) == 0 && number_in((*node)["max_val"]) == 6)
    return Activation::kRelu6;
  static const std::map<std::string, Activation> kKinds{{"relu", Activation::kRelu},
                                                        {"relu6", Activation::kRelu6},
                                                        {"silu", Activation::kSilu},
                                                        {"hardswish", Activation::kHardSwish}};
  return kKinds.contains(node->name) ? kKinds.at(node->name) : Activation::kNone;
}

/// Appends the activation function that follows a chain to it, if there is one.
Activation take_activation(std::vector<const Node*>& chain, const Chains& chains) {
  const Node* next = chains.next(*chain.back());
  if (activation_of(next) != Activation::kNone) chain.push_back(next);
  return activation_of(next);
}

/// Whether `node` adds two tensors of its own shape.
bool adds_residual(const Node* node, const Graph& graph) {
  const auto is_alike = [&](const char* name) {
    return (*node)[name].is_value() && graph.are_alike((*node)[name].value, node->result());
  };
  return node != nullptr && node->name == "add" && number_in((*node)["alpha"]) == 1 && is_alike("self") &&
         is_alike("other");
}

/// Returns the operand of an addition that is not the result of `before`.
const Operand& other_term(const Node& sum, const Node& before) {
  return sum["self"].value == before.result() ? sum["other"] : sum["self"];
}

bool has_parameters(const Node& node, const Graph& graph, bool needs_bias) {
  return graph.is_parameter(node["weight"]) &&
         (graph.is_parameter(node["bias"]) || (!needs_bias && node["bias"].is_none()));
}

std::optional<Step> match_convolution(const Node& node, const Chains& chains) {
  const Graph& graph = chains.graph;
  if (!has_parameters(node, graph, false) || graph.float_rank(node["input"]) != 4 ||
      graph.float_rank(node["weight"]) != 4)
    return std::nullopt;
  const std::vector<pt2::Size>& filter = graph[node["weight"].value].sizes;
  const int64_t size = filter[2].example;
  const int64_t stride = square_in(node["stride"]).value_or(0);
  const int64_t dilation = square_in(node["dilation"]).value_or(0);
  std::optional<int64_t> padding = square_in(node["padding"]);
  if (node["padding"].constant == c10::IValue("valid")) padding = 0;
  if (node["padding"].constant == c10::IValue("same") && size % 2 == 1) padding = size / 2 * dilation;
  if (size != filter[3].example || stride < 1 || dilation < 1 || !padding || *padding >= size * dilation ||
      !node["groups"].constant.isInt())
    return std::nullopt;
  const kernels::Window window{size, stride, *padding, dilation};
  const int64_t groups = node["groups"].constant.toInt();
  const auto compute = [&node, window, groups](const Frame& frame) {
    return kernels::conv2d(frame[node["input"]], frame.weight(node["weight"]), frame[node["bias"]], window, groups);
  };
  return chain_step({&node}, compute,
                    LayerUse{node["weight"].value, value_in(node["bias"]), {nn::Role::kConvolution, groups}});
}

std::optional<Step> match_linear(const Node& node, const Chains& chains) {
  const Graph& graph = chains.graph;
  if (!has_parameters(node, graph, false) || graph.float_rank(node["input"]) < 1 ||
      graph.float_rank(node["weight"]) != 2 || (node["bias"].is_value() && graph.float_rank(node["bias"]) != 1))
    return std::nullopt;
  std::vector chain{&node};
  const Activation activation = take_activation(chain, chains);
  const auto compute = [&node, activation](const Frame& frame) {
    const at::Tensor x = frame[node["input"]];
    const at::Tensor rows = x.reshape({-1, x.size(-1)});
    const Binding& bound = frame.bindings->at(node["weight"].value);
    at::Tensor y;
    if (bound.linear && !bound.linear->children().empty()) {
      const int64_t samples = rows.size(0) % frame.samples == 0 ? frame.samples : 1;
      y = bound.linear->forward(
          rows, frame.context->with_sequences(nn::SequenceLayout::uniform(samples, rows.size(0) / samples)), {},
          activation);
    } else {
      y = kernels::linear(rows, bound.weight, frame[node["bias"]], activation);
    }
    std::vector<int64_t> shape = x.sizes().vec();
    shape.back() = y.size(1);
    return y.view(shape);
  };
  return chain_step(chain, compute, LayerUse{node["weight"].value, value_in(node["bias"]), {nn::Role::kDense}, true});
}

/// Matches a batch norm or a group norm, with a residual and an activation function after it.
std::optional<Step> match_image_norm(const Node& node, const Chains& chains) {
  const Graph& graph = chains.graph;
  const int64_t rank = graph.float_rank(node["input"]);
  const double epsilon = number_in(node["eps"]).value_or(-1);
  const double momentum = number_in(node["momentum"]).value_or(-1);
  const auto is_stored = [&](const Operand& operand) {
    return graph.float_rank(operand) == 1 && graph.find_stored(operand.value) != nullptr;
  };
  const bool has_statistics = is_stored(node["running_mean"]) && is_stored(node["running_var"]) && momentum >= 0;
  const bool is_supported = node.name == "batch_norm"
                                ? has_statistics
                                : epsilon == kernels::kNormEpsilon && node["num_groups"].constant.isInt();
  if (!has_parameters(node, graph, true) || rank < 2 || rank > 4 || epsilon < 0 || !is_supported) return std::nullopt;

  std::vector chain{&node};
  const Node* sum = chains.next(node, "add");
  const bool has_residual = adds_residual(sum, graph) && activation_of(chains.next(*sum)) <= Activation::kRelu;
  const Operand residual = has_residual ? other_term(*chain.emplace_back(sum), node) : Operand();
  const Activation activation = take_activation(chain, chains);
  const auto compute = [=, &node](const Frame& frame) {
    const auto as_images = [](at::Tensor x) {
      while (x.defined() && x.dim() < 4) x = x.unsqueeze(-1);
      return x;
    };
    const at::Tensor input = frame[node["input"]];
    const at::Tensor x = as_images(input);
    const kernels::NormEpilogue epilogue{frame[node["weight"]], frame[node["bias"]], as_images(frame[residual]),
                                         activation};
    at::Tensor y;
    if (node.name == "group_norm") {
      y = kernels::group_norm(x, node["num_groups"].constant.toInt(), epilogue);
    } else {
      // As in `nn::BatchNorm`, a single value for each channel is normalised by the running statistics.
      const bool from_batch =
          is_true(node["training"]) && frame.may_change(node["running_mean"].value) && x.numel() > x.size(1);
      y = kernels::batch_norm(x, {frame[node["running_mean"]], frame[node["running_var"]], momentum, epsilon},
                              from_batch, epilogue);
    }
    return input.dim() == 4 ? y : y.reshape(input.sizes());
  };
  return chain_step(chain, compute);
}

bool is_tuned_layer_norm(const Node* node, const Graph& graph) {
  return node != nullptr && node->name == "layer_norm" && has_parameters(*node, graph, true) &&
         graph.float_rank((*node)["weight"]) == 1 && graph.float_rank((*node)["input"]) >= 1 &&
         number_in((*node)["eps"]);
}

/// Matches a layer norm, which may start at the addition of a residual, or at the dropout before that.
std::optional<Step> match_layer_norm(const Node& node, const Chains& chains) {
  std::vector chain{&node};
  const double rate = node.name == "dropout" ? number_in(node["p"]).value_or(1) : 0;
  if (node.name == "dropout") chain.push_back(chains.next(node, "add"));
  const Node* sum = adds_residual(chain.back(), chains.graph) ? chain.back() : nullptr;
  if (sum != nullptr) chain.push_back(chains.next(*sum));
  const Node* norm = chain.back();
  if (!is_tuned_layer_norm(norm, chains.graph) || rate >= 1 ||
      (rate > 0 && chains.graph.batch_dimension(node.result()) != 0))
    return std::nullopt;
  Operand residual;
  if (sum != nullptr) residual = sum == &node ? node["other"] : other_term(*sum, node);
  const auto compute = [&node, norm, residual, rate](const Frame& frame) {
    const at::Tensor x = frame[node.operands[0]];
    const auto rows_of = [](const at::Tensor& any) { return any.defined() ? any.reshape({-1, any.size(-1)}) : any; };
    const kernels::NormEpilogue epilogue{frame[(*norm)["weight"]], frame[(*norm)["bias"]], rows_of(frame[residual])};
    const kernels::Dropout dropout = dropout_of(frame, {node}, rate, x.sizes().slice(0, x.sizes().size() - 1));
    return kernels::layer_norm(rows_of(x), epilogue, number_in((*norm)["eps"]).value_or(0), dropout).view(x.sizes());
  };
  return chain_step(chain, compute, LayerUse{(*norm)["weight"].value, (*norm)["bias"].value, {nn::Role::kLayerNorm}});
}

std::optional<Step> match_attention(const Node& node, const Chains& chains) {
  const Graph& graph = chains.graph;
  const double rate = number_in(node["dropout_p"]).value_or(1);
  if (graph.float_rank(node["query"]) != 4 || graph.float_rank(node["key"]) != 4 ||
      graph.float_rank(node["value"]) != 4 || !graph.are_alike(node["key"].value, node["value"].value) ||
      !node["scale"].is_constant() || number_in(node["scale"]) == 0 || !node["is_causal"].is_constant() || rate >= 1 ||
      !graph.are_alike(node["query"].value, node.result()))
    return std::nullopt;
  const auto compute = [&node, rate](const Frame& frame) {
    const at::Tensor q = frame[node["query"]];
    const auto for_each_head = [&](const at::Tensor& x) {
      const at::Tensor shared =
          x.size(1) == q.size(1) || x.size(1) == 0 ? x : x.repeat_interleave(q.size(1) / x.size(1), 1);
      return x.size(0) == q.size(0) ? shared : shared.expand({q.size(0), -1, -1, -1});
    };
    at::Tensor bias = frame[node["attn_mask"]];
    if (bias.defined() && bias.scalar_type() == at::kBool)
      bias = at::zeros(bias.sizes(), frame.options).masked_fill_(bias.logical_not(), -HUGE_VAL);
    return kernels::dot_product_attention(
        q, for_each_head(frame[node["key"]]), for_each_head(frame[node["value"]]),
        {number_in(node["scale"]).value_or(1 / std::sqrt(static_cast<double>(q.size(3)))), bias,
         is_true(node["is_causal"]), dropout_of(frame, {node}, rate, {q.size(0), q.size(2)})});
  };
  Step step = chain_step({&node}, compute);
  step.depends_on_mode = true;
  return step;
}

std::optional<Step> match_embedding(const Node& node, const Chains& chains) {
  if (!chains.graph.is_parameter(node["weight"]) || chains.graph.float_rank(node["weight"]) != 2 ||
      is_true(node["scale_grad_by_freq"]))
    return std::nullopt;
  const auto compute = [&node](const Frame& frame) {
    const at::Tensor ids = frame[node["indices"]];
    const int64_t padding = node["padding_idx"].constant.toInt();
    // The kernel takes its ids from the host.
    if (!ids.is_cpu()) return kernels::to_fp32(at::embedding(frame[node["weight"]], ids, padding));
    const at::Tensor rows = ids.flatten().to(at::kLong);
    at::Tensor y = kernels::embedding(frame.weight(node["weight"]), rows);
    if (padding >= 0 && y.requires_grad() && rows.eq(padding).any().item<bool>())
      y = at::where(rows.eq(padding).unsqueeze(1), y.detach(), y);
    std::vector<int64_t> shape = ids.sizes().vec();
    shape.push_back(y.size(1));
    return y.view(shape);
  };
  return chain_step({&node}, compute, LayerUse{node["weight"].value, {}, {nn::Role::kEmbedding}});
}

std::optional<Step> match_max_pool(const Node& node, const Chains& chains) {
  const int64_t size = square_in(node["kernel_size"]).value_or(0);
  const int64_t stride = is_list(node["stride"], {}) ? size : square_in(node["stride"]).value_or(0);
  const std::optional<int64_t> padding = square_in(node["padding"]);
  if (chains.graph.float_rank(node["self"]) != 4 || size < 1 || stride < 1 || !padding ||
      square_in(node["dilation"]) != 1 || is_true(node["ceil_mode"]))
    return std::nullopt;
  const kernels::Window window{size, stride, *padding};
  return chain_step({&node},
                    [&node, window](const Frame& frame) { return kernels::max_pool2d(frame[node["self"]], window); });
}

std::optional<Step> match_global_pool(const Node& node, const Chains& chains) {
  const bool is_global =
      is_list(node["output_size"], {1, 1}) || is_list(node["dim"], {2, 3}) || is_list(node["dim"], {-2, -1});
  if (!is_global || chains.graph.float_rank(node["self"]) != 4 || !node["dtype"].is_none()) return std::nullopt;
  const bool keeps_dimensions = chains.graph[node.result()].sizes.size() == 4;
  return chain_step({&node}, [&node, keeps_dimensions](const Frame& frame) {
    const at::Tensor means = kernels::global_average_pool(frame[node["self"]]);
    return keeps_dimensions ? means.view({means.size(0), -1, 1, 1}) : means;
  });
}

/// Matches the product of images and a factor for each channel or sample: squeeze-and-excitation, a layer scale, or
/// stochastic depth.
std::optional<Step> match_channel_scale(const Node& node, const Chains& chains) {
  const Graph& graph = chains.graph;
  for (const auto& [images, scales] : {std::pair{&node["self"], &node["other"]}, {&node["other"], &node["self"]}}) {
    if (graph.float_rank(*images) != 4 || graph.float_rank(*scales) != 4 ||
        !graph.are_alike(images->value, node.result()))
      continue;
    if (graph[scales->value].sizes[2].example != 1 || graph[scales->value].sizes[3].example != 1) continue;
    // NOLINTNEXTLINE(modernize-type-traits): it mistakes the captured structured bindings for a trait.
    return chain_step({&node}, [images, scales](const Frame& frame) {
      const at::Tensor x = frame[*images];
      const at::Tensor factors = frame[*scales];
      if (!x.is_contiguous(at::MemoryFormat::ChannelsLast) || factors.size(2) * factors.size(3) != 1)
        return x * factors;
      return kernels::scale_channels(x, factors.flatten(1).expand({x.size(0), x.size(1)}));
    });
  }
  return std::nullopt;
}

}  // namespace

Chains::Chains(const Graph& of) : graph(of), users_(of.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs()) users_[input].push_back(&node);
  }
  for (const ValueId output : graph.outputs) users_[output].push_back(nullptr);
}

const Node* Chains::next(const Node& node, std::string_view name) const {
  if (!node.is_plain() || users_[node.result()].size() != 1) return nullptr;
  const Node* user = users_[node.result()].front();
  if (user == nullptr || !user->is_plain() || claimed.contains(user) || (!name.empty() && user->name != name))
    return nullptr;
  // A chain runs at the place of its last node, by when a tensor that is changed in place may have other values.
  const auto is_mutated = [&](ValueId id) { return graph.mutated.contains(id); };
  return std::ranges::any_of(node.inputs(), is_mutated) || is_mutated(node.result()) ? nullptr : user;
}

std::optional<Step> tuned_step(const Node& node, const Chains& chains) {
  static const std::map<std::string, std::optional<Step> (*)(const Node&, const Chains&)> kMatchers{
      {"conv2d", match_convolution},
      {"linear", match_linear},
      {"batch_norm", match_image_norm},
      {"group_norm", match_image_norm},
      {"layer_norm", match_layer_norm},
      {"add", match_layer_norm},
      {"dropout", match_layer_norm},
      {"scaled_dot_product_attention", match_attention},
      {"embedding", match_embedding},
      {"max_pool2d", match_max_pool},
      {"adaptive_avg_pool2d", match_global_pool},
      {"mean", match_global_pool},
      {"mul", match_channel_scale}};
  if (!node.is_plain()) return std::nullopt;
  if (const auto matcher = kMatchers.find(node.name); matcher != kMatchers.end()) return matcher->second(node, chains);
  const Activation activation = activation_of(&node);
  if (activation == Activation::kNone || chains.graph.float_rank(node["self"]) < 0) return std::nullopt;
  return chain_step(
      {&node}, [&node, activation](const Frame& frame) { return kernels::activate(frame[node["self"]], activation); });
}

}  // namespace stoker::graph
