// The operators that draw random numbers. A draw is a function of the seed, the step, the node and the sample's index
// in the global batch, so it is the same on any layout and after a resume.
#include <ATen/ExpandUtils.h>
#include <c10/util/accumulate.h>

#include "stoker/graph/steps.h"
#include "stoker/kernels/sequence_ops.h"

namespace stoker::graph {
namespace {

/// Calls `fill(random, items)` for each sample, with its own key and its equal share of `count` items. Items that have
/// no batch dimension get one key, which is the same for the whole batch.
template <class Fill>
void for_each_sample(const Frame& frame, Site site, int64_t count, bool is_batched, const Fill& fill) {
  const Random step = frame.context->random.value_or(Random(0));
  const Random key = step.fork(static_cast<int64_t>(site.node.result())).fork(site.number);
  const int64_t samples = is_batched && count % frame.samples == 0 ? frame.samples : 1;
  for (int64_t i = 0; i < samples; ++i)
    fill(key.fork(is_batched ? frame.context->first_sample + i : -1), Range{0, count}.part(i, samples));
}

/// A row's key follows from its index in each dimension, so it does not depend on how far a batch is padded.
kernels::Dropout mask_of(const Frame& frame, Site site, double rate, at::IntArrayRef rows, bool is_batched) {
  if (rate == 0 || frame.is_switched_off) return {};
  const at::Tensor keys = at::empty({c10::multiply_integers(rows)}, at::kLong);
  for_each_sample(frame, site, keys.numel(), is_batched, [&, key = keys.data_ptr<int64_t>()](Random random, Range own) {
    for (int64_t row = 0; row < own.size(); ++row) {
      Random draws = random;
      int64_t rest = row;
      for (size_t d = rows.size(); d > 1; rest /= rows[--d]) draws = draws.fork(rest % rows[d - 1]);
      key[own.begin + row] = static_cast<int64_t>(draws.bits(rest) >> 32);
    }
  });
  return {rate, keys};
}

/// Returns float64 draws on the run's device for the node's result, which has this shape.
at::Tensor draw(const Frame& frame, const Node& node, at::IntArrayRef shape, bool is_normal) {
  const std::optional<int64_t> batch = frame.graph->batch_dimension(node.result());
  std::vector<int64_t> order = Range{0, std::ssize(shape)}.numbers();
  TORCH_CHECK(shape.size() == (*frame.graph)[node.result()].sizes.size(),
              "its result has another shape than in the export");
  if (batch) std::rotate(order.begin(), order.begin() + *batch, order.begin() + *batch + 1);
  const at::Tensor draws = at::empty_permuted(shape, order, at::kDouble);
  for_each_sample(frame, {node}, draws.numel(), batch.has_value(),
                  [&, data = draws.data_ptr<double>()](Random random, Range own) {
                    for (int64_t i = 0; i < own.size(); ++i)
                      data[own.begin + i] = is_normal ? random.normal(i) : random.uniform(i);
                  });
  return upload(draws, frame.options.device());
}

/// Returns the first of these operands that the node has, as a number or a tensor.
at::Tensor setting(const Frame& frame, const Node& node, std::initializer_list<const char*> names, double fallback) {
  for (const char* name : names) {
    if (const Operand* operand = node.find(name)) return frame.get(*operand, c10::TensorType::get()).toTensor();
  }
  return coerce(fallback, c10::TensorType::get()).toTensor();
}

at::Tensor noise(const Frame& frame, const Node& node) {
  std::vector<int64_t> shape;
  if (const Operand* size = node.find("size")) shape = frame.get(*size, c10::ListType::ofInts()).toIntVector();
  for (const char* name : {"self", "mean", "std"}) {
    if (node[name].is_value()) shape = at::infer_size(shape, frame[node[name]].sizes());
  }
  const bool is_normal = node.name == "normal" || node.name.starts_with("randn");
  at::Tensor values = draw(frame, node, shape, is_normal);
  if (node.name == "bernoulli") {
    values = values < setting(frame, node, {"p", "self"}, 0);
  } else if (is_normal) {
    values = values * setting(frame, node, {"std"}, 1) + setting(frame, node, {"mean"}, 0);
  } else {
    const at::Tensor low = setting(frame, node, {"from"}, 0);
    values = values * setting(frame, node, {"to"}, 1) + (1 - values) * low;
  }
  const at::ScalarType exported = frame.graph->dtype(node.result());
  const at::ScalarType type = exported == frame.graph->float_type ? frame.options.dtype().toScalarType() : exported;
  return values.to(node["self"].is_value() && node["dtype"].is_none() ? frame[node["self"]].scalar_type() : type);
}

at::Tensor dropped(const Frame& frame, const Node& node) {
  const at::Tensor x = frame[node.operands[0]];
  const double rate = frame.get(node["p"], c10::FloatType::get()).toDouble();
  const std::optional<int64_t> batch = frame.graph->batch_dimension(node.result());
  if (node.name == "dropout") return drop(frame, {node}, rate, x, batch);
  std::vector<int64_t> channels(static_cast<size_t>(x.dim()), 1);
  std::ranges::copy(x.sizes().slice(0, 2), channels.begin());
  return x *
         drop(frame, {node}, rate, x.new_ones(x.sizes().slice(0, 2)), batch == 0 ? batch : std::nullopt).view(channels);
}

/// Attention of any form that the tuned kernel does not take, with the dropout between its two products.
at::Tensor attend_with_dropout(const Frame& frame, const Node& node) {
  const double rate = frame.get(node["dropout_p"], c10::FloatType::get()).toDouble();
  torch::jit::Stack arguments = arguments_of(node, frame);
  arguments[4] = 0.0;
  if (frame.is_switched_off) return call(node, arguments).at(0).toTensor();
  const at::Tensor values = frame[node["value"]];
  std::vector<int64_t> square = values.sizes().vec();
  square.back() = values.size(-2);
  arguments[2] =
      at::eye(square.back(), values.options()).expand(square);  // With these values, the result is the probabilities.
  const at::Tensor p =
      drop(frame, {node}, rate, call(node, arguments).at(0).toTensor(), frame.graph->batch_dimension(node.result()));
  const bool is_grouped = node["enable_gqa"].constant == c10::IValue(true) && values.size(-3) > 0;
  return at::matmul(p, is_grouped ? values.repeat_interleave(p.size(-3) / values.size(-3), -3) : values);
}

bool draws_noise(const Node& node) {
  static const std::set<std::string> kNames{"bernoulli", "normal",     "rand",   "rand_like",
                                            "randn",     "randn_like", "uniform"};
  return kNames.contains(node.name);
}

}  // namespace

kernels::Dropout dropout_of(const Frame& frame, Site site, double rate, at::IntArrayRef rows) {
  return mask_of(frame, site, rate, rows, /*is_batched=*/true);
}

at::Tensor drop(const Frame& frame, Site site, double rate, const at::Tensor& x,
                std::optional<int64_t> batch_dimension) {
  if (frame.is_switched_off || x.numel() == 0) return x;
  if (rate == 1) return x * 0;
  const at::Tensor by_sample = batch_dimension > 0 ? x.movedim(batch_dimension.value_or(0), 0) : x;
  const at::IntArrayRef rows = x.dim() > 1 ? by_sample.sizes().slice(0, static_cast<size_t>(x.dim()) - 1) : x.sizes();
  const kernels::Dropout mask = mask_of(frame, site, rate, rows, batch_dimension.has_value());
  const at::Tensor kept =
      kernels::dropout(by_sample.reshape({c10::multiply_integers(rows), -1}), mask).view(by_sample.sizes());
  return batch_dimension > 0 ? kept.movedim(0, batch_dimension.value_or(0)) : kept;
}

bool is_noise(const Step& step) { return step.nodes.size() == 1 && draws_noise(*step.nodes[0]); }

std::optional<Step> random_step(const Node& node, const Chains& chains) {
  at::Tensor (*compute)(const Frame&, const Node&) = nullptr;
  if (draws_noise(node)) compute = noise;
  if (node.name == "dropout" || node.name == "feature_dropout") compute = dropped;
  if (node.name == "scaled_dot_product_attention" && node["dropout_p"].constant != c10::IValue(0.0))
    compute = attend_with_dropout;
  if (compute == nullptr || node.results.size() != 1) return std::nullopt;

  // Stochastic depth, in timm and torchvision, is `bernoulli_(p).div_(p)`.
  const Node* division = node.name == "bernoulli" ? chains.next(node, "div") : nullptr;
  if (division != nullptr && node["p"].constant.isDouble() && (*division)["other"].constant == node["p"].constant) {
    const auto run = [&node, division](Frame& frame) {
      frame.set(division->result(), frame.is_switched_off ? at::ones_like(frame[node["self"]])
                                                          : noise(frame, node) / node["p"].constant.toDouble());
    };
    return Step{{&node, division}, run, {}, true};
  }
  const auto run = [&node, compute](Frame& frame) {
    const at::AutoGradMode gradients(at::GradMode::is_enabled() && node.has_gradients);
    if (!node.writes) {
      frame.set(node.result(), compute(frame, node));
      return;
    }
    const at::Tensor self = frame[node.operands[0]];
    frame.set(node.result(), frame.may_change(node.operands[0].value) ? self.copy_(compute(frame, node)) : self);
  };
  return Step{{&node}, run, {}, true};
}

}  // namespace stoker::graph
