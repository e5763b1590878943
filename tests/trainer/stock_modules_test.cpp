// Stock `torch::nn` modules on the tuned kernels, and the task `Supervised`.
#include <torch/nn/modules.h>

#include "stoker/kernels/op.h"
#include "stoker/stoker.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

class StockModules : public InScratchFolder {
 protected:
  using Between = std::function<at::Tensor(const at::Tensor&)>;

  /// A small network, which applies `between` to its images [N, 6, 3, 3] to get rows [N, 54].
  static torch::nn::Sequential network(const Between& between) {
    namespace nn = torch::nn;
    at::manual_seed(2);
    return nn::Sequential(nn::Conv2d(nn::Conv2dOptions(2, 6, 3).padding(1)), nn::BatchNorm2d(6),
                          nn::ReLU(nn::ReLUOptions().inplace(true)), nn::Linear(6, 6),
                          nn::Conv2d(nn::Conv2dOptions(6, 6, 3).padding(torch::kSame).groups(6)), nn::GroupNorm(2, 6),
                          nn::SiLU(), nn::MaxPool2d(2), nn::Functional(between),
                          nn::LayerNorm(nn::LayerNormOptions({54})), nn::Linear(54, 3), nn::GELU());
  }

  Recipe recipe_for(const OwnModule& module, kernels::Backend backend = kernels::Backend::kTuned) const {
    Recipe recipe;
    recipe.model = module;
    recipe.data = OwnData{.train = {x, y}, .eval = {x, y}};
    recipe.task = Supervised{[](auto& output, auto& target) { return at::mse_loss(output, target); }};
    recipe.optimizer = SgdOptions{{.lr = 0.05}};
    recipe.train.duration = Duration::steps(3);
    recipe.train.batch_size = {5};
    recipe.train.engine.kernels = backend;
    return recipe;
  }

  /// Trains on both kinds of kernels, expects one result, and returns the names of the tuned operations that ran.
  std::set<std::string_view> compare(const Between& between, bool penalises_gradient = false) {
    std::set<std::string_view> operations;
    const Scoped observer(kernels::OpObserver{
        [&](const kernels::Op& op, const Tensors&, const at::Tensor&) { operations.insert(op.name()); }});
    for (const auto backend : {kernels::Backend::kAten, kernels::Backend::kTuned}) {
      torch::nn::Sequential net = network(between);
      const auto forward = [&](const Tensors& inputs) {
        is_training = net->is_training();
        if (!penalises_gradient) return Tensors{net->forward(inputs[0])};
        const at::AutoGradMode enabled(true);
        const at::Tensor input = inputs[0].detach().requires_grad_();
        const at::Tensor output = net->forward(input);
        return Tensors{output +
                       torch::autograd::grad({output.square().sum()}, {input}, {}, true, true)[0].square().mean()};
      };
      train(recipe_for(OwnModule(net, forward), backend),
            {.folder = backend == kernels::Backend::kAten ? "theirs" : "ours", .fresh = true});
    }
    EXPECT_LT(distance(flatten(saved("ours")), flatten(saved("theirs"))), 1e-5);
    return operations;
  }

  bool is_training = false;
  const at::Tensor x = at::arange(720).square().sin().view({10, 2, 6, 6});
  const at::Tensor y = at::arange(30).cos().view({10, 3});
  const Between by_view = [](const at::Tensor& images) { return images.view({images.size(0), -1}); };
};

TEST_F(StockModules, RunOnTheTunedKernelsOnlyWhileStokerTrainsThem) {
  EXPECT_THAT(compare(by_view), ::testing::IsSupersetOf({"conv2d", "batch_norm", "group_norm", "layer_norm", "linear",
                                                         "max_pool2d", "activation"}));
  const at::Tensor images = at::conv2d(x, at::ones({4, 2, 3, 3}));
  EXPECT_TRUE(images.is_contiguous());
  EXPECT_THROW(images.transpose(1, 2).view(-1), c10::Error);
}

TEST_F(StockModules, KeepTheirSecondDerivative) {
  EXPECT_THAT(compare(by_view, /*penalises_gradient=*/true), Contains("conv2d"));
}

TEST_F(StockModules, ThatWriteThroughAViewOnlyInTrainingKeepTheirResult) {
  compare([&](const at::Tensor& images) {
    const at::Tensor copy = images.clone();
    if (is_training) copy.view({images.size(0), -1}).slice(1, 0, 20).mul_(-3);
    return copy.flatten(1);
  });
  EXPECT_THAT(read("ours/train.log"), HasSubstr("runs on LibTorch's kernels"));
}

TEST_F(StockModules, ThatReadRawPointersKeepTheirResult) {
  const auto operations = compare([](const at::Tensor& images) {
    return images.flatten(1) + at::from_blob(images.data_ptr(), {images.size(0), 54}).clone();
  });
  EXPECT_THAT(operations, Not(Contains("conv2d")));
}

TEST_F(StockModules, WithSeveralOutputsAndLossesTrainAndPredict) {
  const auto two_heads = [](torch::nn::Sequential& net) {
    return OwnModule(net,
                     [&net](const Tensors& inputs) { return net->forward(inputs.at(0)).split_with_sizes({2, 1}, 1); });
  };
  const at::Tensor labels = at::arange(10) % 2;
  const Criterion classes = [](auto& output, auto& target) { return at::cross_entropy_loss(output, target); };
  const Criterion sizes = [](auto& output, auto& target) { return at::l1_loss(output, target); };
  torch::nn::Sequential net = network(by_view);
  Recipe recipe = recipe_for(two_heads(net));
  recipe.data = OwnData{.train = {x, labels, y.slice(1, 0, 1)}};
  recipe.task = Supervised{.losses = {{"kind_loss", classes, 0, 0}, {"size_loss", sizes, 1, 1, 0.25}}};
  recipe.train.duration = Duration::steps(1);
  recipe.train.batch_size = {10};
  train(recipe, {.folder = "run"});

  torch::nn::Sequential twin = network(by_view);
  const at::Tensor outputs = twin->forward(x);
  const at::Tensor size_loss = sizes(outputs.slice(1, 2), y.slice(1, 0, 1));
  (classes(outputs.slice(1, 0, 2), labels) + 0.25 * size_loss).backward();
  EXPECT_NEAR(metrics("run").back()["size_loss"], size_loss.item<double>(), 1e-6);
  const at::Tensor first = twin->parameters().front();
  EXPECT_LT(distance(net->parameters().front(), first - 0.05 * first.grad()), 1e-6);

  net->eval();
  const at::Tensor expected = net->forward(x);
  Registry registry = builtin_components();
  torch::nn::Sequential untrained = network(by_view);
  recipe.model = two_heads(untrained);
  registry.adopt("mine", recipe.write());
  const Predictor predictor("run", {}, registry);
  EXPECT_LT(distance(at::cat(predictor.run({x}), 1), expected), 1e-5);
  EXPECT_NEAR(predictor.predict({dump(to_doubles(x[3]))})[0]["output1"][0], expected[3][2].item<double>(), 1e-5);
}

}  // namespace
}  // namespace stoker::test
