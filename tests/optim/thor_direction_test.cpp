#include "stoker/engine/engine.h"
#include "stoker/nn/conv2d.h"
#include "stoker/nn/dropout.h"
#include "stoker/nn/embedding.h"
#include "stoker/nn/layer_norm.h"
#include "stoker/nn/linear.h"
#include "stoker/optim/thor.h"
#include "tests/support/checks.h"

namespace stoker::test {
namespace {

constexpr int64_t kSamples = 6;
constexpr int64_t kBlock = 4;
constexpr double kDamping = 0.05;

/// Half the squares of the outputs, each times its row's entry of `shares`.
class Squares final : public Task {
 public:
  std::vector<double> denominators(const Batch& batch) const override { return {static_cast<double>(batch.size())}; }
  Tensors inputs(const Batch& batch) const override { return {batch["x"]}; }
  Scores score(const Tensors& outputs, const Batch& batch) const override {
    return {{(outputs.at(0).square().sum(1) * batch["shares"].flatten()).sum() / 2}};
  }
};

using Weights = std::map<std::string, at::Tensor>;

/// The weights before one step of THOR at a rate of 1, in float64, and what it took off them.
std::pair<Weights, Weights> one_step(const Model& model, const Batch& batch, Precision precision) {
  ThorOptions thor;
  thor.form = ThorForm::kPublished;
  thor.damping = {kDamping};
  thor.block_size = kBlock;
  const Squares task;
  Engine engine(model, task, thor,
                {.micro_batch_size = {4}, .precision = precision, .loss_scale = LossScaleOptions{.scale = 512}}, 0);
  Weights before;
  for (const auto& [name, weight] : model.state()) before[name] = weight.detach().to(at::kDouble, false, /*copy=*/true);
  engine.train(batch, 0, 1);
  Weights directions;
  for (const auto& [name, weight] : model.state()) directions[name] = before[name] - weight.detach();
  for (const auto& [name, weight] : before) weight.requires_grad_();
  return {before, directions};
}

/// The mean of r rᵀ over the rows, with zeros outside the diagonal blocks.
at::Tensor factor_of(const at::Tensor& rows) {
  const at::Tensor block = at::arange(rows.size(1)).div(kBlock, "floor");
  return rows.t().mm(rows) / rows.size(0) * (block == block.unsqueeze(1));
}

/// By one solve with the whole Kronecker product. `gradient` is [rows of `left`, rows of `right`].
at::Tensor solve(const at::Tensor& left, const at::Tensor& gradient, const at::Tensor& right, int64_t positions = 1) {
  const auto damped = [&](const at::Tensor& factor) {
    return factor + std::sqrt(kDamping / static_cast<double>(positions)) * at::eye(factor.size(0), at::kDouble);
  };
  return at::linalg_solve(at::kron(damped(left), damped(right)), gradient.flatten()).view(gradient.sizes()) / positions;
}

at::Tensor kept(at::Tensor result) {
  result.retain_grad();
  return result;
}

at::Tensor convolution_direction(const at::Tensor& x, const at::Tensor& z, const at::Tensor& weight,
                                 nn::Window window) {
  const int64_t groups = x.size(1) / weight.size(1);
  const auto both = [](int64_t value) { return std::array{value, value}; };
  const at::Tensor patches =
      at::im2col(x.detach(), both(window.size), both(window.dilation), both(window.padding), both(window.stride));
  const Tensors inputs = patches.mT().flatten(0, 1).chunk(groups, 1);
  const Tensors outputs = (kSamples * z.grad()).flatten(2).mT().flatten(0, 1).chunk(groups, 1);
  Tensors parts = weight.grad().flatten(1).chunk(groups);
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = solve(factor_of(outputs[i]), parts[i], factor_of(inputs[i]), patches.size(2));
  return at::cat(parts).view(weight.sizes());
}

template <class Layer, class Forward>
void add(Model& model, const std::string& name, Layer layer, const Forward& forward) {
  const auto module = std::make_shared<Layer>(std::move(layer));
  model.add({name, module, [=](const Tensors& x) { return Tensors{forward(*module, x[0])}; }});
}

void expect_directions(const Weights& actual, const Weights& expected, Precision precision) {
  for (const auto& [name, direction] : expected)
    EXPECT_LT(distance(actual.at(name), direction), precision == Precision::kFp32 ? 1e-4 : 1e-10) << name;
}

TEST(ThorDirection, IsTheKroneckerProductsForConvolutionsAndDenseLayers) {
  constexpr nn::Window kPlain{.size = 3, .stride = 2, .padding = 1};
  constexpr nn::Window kDilated{.size = 2, .padding = 1, .dilation = 2};
  for (const Precision precision : {Precision::kFp32, Precision::kFp64}) {
    Model model;
    add(model, "plain", nn::Conv2d({3, 6, kPlain}),
        [](auto& layer, const auto& x) { return layer.forward_relu_pool(x); });
    add(model, "grouped", nn::Conv2d({.in = 6, .out = 10, .window = kDilated, .groups = 2}),
        [](auto& layer, const auto& x) { return layer.forward(x); });
    add(model, "dense", nn::Linear(40, 7),
        [](auto& layer, const auto& x) { return layer.forward(x.flatten(1), nn::Activation::kGelu); });
    at::manual_seed(0);
    const at::Tensor x = at::randn({kSamples, 3, 8, 9}).to(at::kDouble) * 4;
    auto [w, directions] = one_step(model, {{{"x", x}, {"shares", at::ones({kSamples})}}}, precision);

    const at::Tensor z1 = kept(at::conv2d(x, w["plain.weight"], w["plain.bias"], 2, 1));
    const at::Tensor x2 = at::max_pool2d(z1.relu(), 2);
    const at::Tensor z2 = kept(at::conv2d(x2, w["grouped.weight"], w["grouped.bias"], 1, 1, 2, 2));
    const at::Tensor z3 = kept(at::linear(z2.flatten(1), w["dense.weight"], w["dense.bias"]));
    (at::gelu(z3).square().sum() / 2 / kSamples).backward();
    expect_directions(
        directions,
        {{"plain.weight", convolution_direction(x, z1, w["plain.weight"], kPlain)},
         {"grouped.weight", convolution_direction(x2, z2, w["grouped.weight"], kDilated)},
         {"dense.weight", solve(factor_of(kSamples * z3.grad()), w["dense.weight"].grad(), factor_of(z2.flatten(1)))},
         {"dense.bias", w["dense.bias"].grad()}},
        precision);
  }
}

TEST(ThorDirection, IsItForEmbeddingsAndLeavesPaddingOut) {
  for (const Precision precision : {Precision::kFp32, Precision::kFp64}) {
    Model model;
    add(model, "table", nn::Embedding(9, 10, nn::Initializer::normal(1)),
        [](auto& layer, const auto& x) { return layer.forward(x.flatten()); });
    add(model, "norm", nn::LayerNorm(10, 1e-5), [](auto& layer, const auto& x) { return layer.forward(x); });
    add(model, "dense", nn::Linear(10, 5), [](auto& layer, const auto& x) { return layer.forward(x); });
    at::manual_seed(0);
    const at::Tensor ids = at::randint(8, {kSamples, 5}, at::kLong);
    const at::Tensor shares = at::rand({kSamples, 5}).gt(0.3).to(at::kFloat);
    auto [w, directions] = one_step(model, {{{"x", ids}, {"shares", shares}}}, precision);

    const at::Tensor tokens = ids.masked_select(shares > 0);
    const at::Tensor z1 = kept(at::embedding(w["table.weight"], tokens));
    const at::Tensor x2 = at::layer_norm(z1, {10}, w["norm.weight"], w["norm.bias"]);
    const at::Tensor z2 = kept(at::linear(x2, w["dense.weight"], w["dense.bias"]));
    (z2.square().sum() / 2 / kSamples).backward();
    const at::Tensor counts = (at::bincount(tokens, {}, 9).to(at::kDouble) / kSamples).diag();
    const auto by_element = [](const at::Tensor& d) { return d / (d * d / kSamples + std::sqrt(kDamping)); };
    expect_directions(
        directions,
        {{"table.weight", solve(counts, w["table.weight"].grad(), factor_of(kSamples * z1.grad()))},
         {"norm.weight", by_element(w["norm.weight"].grad())},
         {"norm.bias", by_element(w["norm.bias"].grad())},
         {"dense.weight", solve(factor_of(kSamples * z2.grad()), w["dense.weight"].grad(), factor_of(x2))}},
        precision);
  }
}

TEST(ThorDirection, OfATransformerComesFromAveragedRelativeFactorsAndHasAFixedSize) {
  Model model;
  add(model, "norm", nn::LayerNorm(10, 1e-5), [](auto& layer, const auto& x) { return layer.forward(x); });
  add(model, "dense", nn::Linear(10, 5), [](auto& layer, const auto& x) { return layer.forward(x); });
  model.output_layer = "norm";  // The last matrix would otherwise be the head, which AdamW updates.
  ThorOptions thor;
  thor.damping = {kDamping};
  thor.block_size = kBlock;
  thor.refresh_threshold = 0;
  const Squares task;
  Engine engine(model, task, thor, {.micro_batch_size = {4}, .precision = Precision::kFp64}, 0);
  const auto relative = [](const at::Tensor& rows) { return factor_of(rows) / factor_of(rows).diag().mean(); };

  at::manual_seed(0);
  at::Tensor a;
  at::Tensor g;
  at::Tensor momentum = at::zeros({5, 10}, at::kDouble);
  for (int step = 0; step < 3; ++step) {
    const at::Tensor x = at::randn({kSamples, 10}).to(at::kDouble);
    Weights w;
    for (const auto& [name, weight] : model.state()) w[name] = weight.detach().clone().requires_grad_();
    engine.train({{{"x", x}, {"shares", at::ones({kSamples})}}}, step, 0.1);

    const at::Tensor normalized = at::layer_norm(x, {10}, w["norm.weight"], w["norm.bias"]);
    const at::Tensor z = kept(at::linear(normalized, w["dense.weight"], w["dense.bias"]));
    (z.square().sum() / 2 / kSamples).backward();
    a = step == 0 ? relative(normalized) : 0.7 * a + 0.3 * relative(normalized);
    g = step == 0 ? relative(z.grad()) : 0.7 * g + 0.3 * relative(z.grad());
    momentum = 0.9 * momentum + w["dense.weight"].grad();
    const at::Tensor direction = solve(g, w["dense.weight"].grad() + 0.9 * momentum, a);
    const at::Tensor root_mean_square = direction.square().mean().sqrt();
    Weights taken;
    for (const auto& [name, weight] : model.state()) taken[name] = w[name] - weight;
    EXPECT_LT(distance(taken["dense.weight"], 0.1 * direction / root_mean_square / std::sqrt(10.0)), 1e-10);
    // AdamW's first step is the sign of the gradient.
    if (step == 0) EXPECT_LT(distance(taken["dense.bias"], 0.02 * w["dense.bias"].grad().sign()), 1e-5);
  }
}

}  // namespace
}  // namespace stoker::test
