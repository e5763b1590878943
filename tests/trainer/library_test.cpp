#include <c10/core/CPUAllocator.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <csignal>

#include "stoker/checkpoint/load_weights.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/inference/export.h"
#include "stoker/stoker.h"
#include "tests/support/runs.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

at::Tensor squared_error(const at::Tensor& output, const at::Tensor& target) { return at::mse_loss(output, target); }

class Library : public InScratchFolder {
 protected:
  static torch::nn::Linear new_net() {
    at::manual_seed(1);
    torch::nn::Linear net(3, 2);
    return net;
  }

  Recipe recipe_for(const torch::nn::Linear& net) const {
    Recipe recipe;
    recipe.model = OwnModule(net);
    recipe.data = OwnData{.train = {x, y}, .eval = {x, y}};
    recipe.task = Supervised{squared_error, {MeanMetric("error", [](auto& a, auto& b) { return (a - b).abs(); })}};
    recipe.optimizer = SgdOptions{{.lr = 0.1}, 0.9};
    recipe.loader.shuffle = false;
    recipe.train.duration = Duration::epochs(2);
    recipe.train.batch_size = {4};
    recipe.train.engine.micro_batch_size = {3};
    return recipe;
  }

  /// LibTorch's own loop.
  at::Tensor expected_weight() const {
    torch::nn::Linear net = new_net();
    torch::optim::SGD sgd(net->parameters(), torch::optim::SGDOptions(0.1).momentum(0.9));
    for (const int64_t first : {0, 4, 8, 0, 4, 8}) {
      sgd.zero_grad();
      squared_error(net(x.slice(0, first, first + 4)), y.slice(0, first, first + 4)).backward();
      sgd.step();
    }
    return net->weight;
  }

  const at::Tensor x = at::arange(30).sin().view({10, 3});
  const at::Tensor y = at::arange(20).cos().view({10, 2});
};

TEST_F(Library, AStockModuleTrainsAsInLibTorchAcrossAStop) {
  train(recipe_for(new_net()), {.folder = "run", .stop_at = Duration::steps(2)});
  torch::nn::Linear net = new_net();
  train(recipe_for(net), {.folder = "run"});
  EXPECT_LT(distance(net->weight, expected_weight()), 1e-6);
  EXPECT_NEAR(metrics("run").back()["error"], (net(x) - y).abs().mean().item<double>(), 1e-6);

  torch::nn::Linear loaded = new_net();
  load_weights(*loaded, "run");
  EXPECT_TRUE(at::equal(loaded->weight, net->weight));
}

TEST_F(Library, AnOwnLoopDoesTooFromSamplesThatAreMadeOneByOne) {
  const Samples samples(10, [&](int64_t index, Random /*random*/) { return Tensors{x[index], y[index]}; });
  const auto train_until = [&](int64_t end) {
    const torch::nn::Linear net = new_net();
    const auto model = OwnModule(net).build();
    const auto task = Supervised{squared_error}.build();
    Engine engine(*model, *task, SgdOptions{{}, 0.9}, {}, 0);
    Checkpointer checkpoints(engine, "run");
    const Json notes = checkpoints.resume();
    EXPECT_EQ(notes.value("mine", 0), end == 6 ? 2 : 0);
    Loader loader(samples.dataset(), {10, 4}, {.workers = 2}, {notes["step"], end});
    for (int64_t step = notes["step"]; step < end; ++step) engine.train(loader.next(), step, 0.1);
    checkpoints.save(end, {{"mine", end}});
    return net->weight;
  };
  train_until(2);
  EXPECT_LT(distance(train_until(6), expected_weight()), 1e-6);
}

TEST_F(Library, LoadedWeightsAreTrainedWhetherTheEngineComesFirstOrNot) {
  save_tensors("ones.safetensors", {{"weight", at::ones({2, 3})}, {"bias", at::ones({2})}});
  for (const bool loads_first : {true, false}) {
    const auto net = std::make_shared<nn::Linear>(3, 2);
    if (loads_first) load_weights(*net, "ones.safetensors");
    const auto model = OwnModule(net).build();
    const auto task = Supervised{squared_error}.build();
    Engine engine(*model, *task, SgdOptions{}, {}, 0);
    if (!loads_first) load_weights(*net, "ones.safetensors");
    engine.train(Samples({x, y}).dataset()->load(BatchPlan{10, 10}.slots(0)), 0, 0.1);
    const at::Tensor gradient = (x.sum(1, true) + 1 - y).t().mm(x) / 10;
    EXPECT_LT(distance(net->named_parameters()["weight"], 1 - 0.1 * gradient), 1e-6) << loads_first;
  }
}

TEST_F(Library, MasksAndFrozenIntegersAreSavedAsTheyAre) {
  torch::nn::Linear net = new_net();
  const at::Tensor mask = net->register_buffer("mask", at::full({2}, -INFINITY)).clone();
  const at::Tensor ids =
      net->register_parameter("ids", at::full({2}, (1 << 24) + 1, at::kLong), /*requires_grad=*/false).clone();
  train(recipe_for(net), {.folder = "run"});
  EXPECT_TRUE(saved_tensor("run", "mask").equal(mask));
  EXPECT_TRUE(saved_tensor("run", "ids").equal(ids));
}

TEST_F(Library, ACheckpointerKeepsWhatItWroteOrSaysThatItFailed) {
  const auto model = OwnModule(new_net()).build();
  const auto task = Supervised{squared_error}.build();
  Engine engine(*model, *task, SgdOptions{}, {}, 0);
  for (const int64_t step : {100, 5}) Checkpointer(engine, "run", 1).save(step);
  EXPECT_THAT(names_in("run/checkpoints"), ElementsAre("step-5", "superseded-100"));

  write("run/checkpoints/step-6", "a file where the folder must go");
  EXPECT_THROW(Checkpointer(engine, "run").save(6), Error);
}

TEST_F(Library, TheAverageGivesWayAgainAfterAFailure) {
  const torch::nn::Linear net = new_net();
  const auto model = OwnModule(net).build();
  const auto task = Supervised{squared_error}.build();
  Engine engine(*model, *task, SgdOptions{}, {.ema = 0.9}, 0);
  for (const int64_t step : {0, 1})
    engine.train(Samples({x, y}).dataset()->load(BatchPlan{10, 10}.slots(0)), step, 0.1);
  const at::Tensor trained = net->weight.clone();
  const auto fail = [&] {
    EXPECT_FALSE(net->weight.equal(trained));
    throw Error("failed");
  };
  EXPECT_THROW(engine.with_final_weights(fail), Error);
  EXPECT_TRUE(net->weight.equal(trained));
}

TEST_F(Library, DropoutOutsideAnEngineDrawsANewMaskEachTime) {
  const torch::nn::Linear owner = new_net();
  const auto keys = [&] {
    return nn::DropoutSite{"site", 0.5}.mask(*owner, {.sequences = nn::SequenceLayout::uniform(1, 4)}).keys;
  };
  EXPECT_FALSE(keys().equal(keys()));
}

TEST_F(Library, AnOwnClassifierIsExportedWithoutAScriptThatCannotLoadIt) {
  write_all("digits", mnist_files(8, 8, 2));
  const torch::nn::Linear net(4, 10);
  Recipe recipe = recipe_for(net);
  recipe.model = OwnModule(net, [own = net](const Tensors& in) mutable { return Tensors{own(in[0].flatten(1))}; });
  MnistOptions digits;
  digits.root = "digits";
  recipe.data = digits;
  recipe.task = ImageClassificationOptions();
  train(recipe, {.folder = "run"});
  Registry registry = builtin_components();
  registry.adopt(recipe.name, recipe.write());
  EXPECT_THAT(export_model(select_checkpoint("run"), "out", registry), ElementsAre("model.safetensors", "config.json"));
}

TEST_F(Library, FreezingEndsWithTheRun) {
  const torch::nn::Linear net = new_net();
  Recipe recipe = recipe_for(net);
  recipe.init.freeze = {"weight"};
  train(recipe);
  EXPECT_TRUE(at::equal(net->weight, new_net()->weight));
  train(recipe_for(net));
  EXPECT_FALSE(at::equal(net->weight, new_net()->weight));
}

TEST_F(Library, ARecipeFromCodeIsCheckedAsAFileIs) {
  Recipe recipe = recipe_for(new_net());
  recipe.optimizer = SgdOptions{{.lr = -1}};
  EXPECT_THAT([&] { train(recipe); }, is_refused("optimizer.lr must be at least 0"));
  recipe.model = {};
  EXPECT_THAT([&] { train(recipe); }, is_refused("model is missing"));
  EXPECT_THAT([&] { return Samples({x, y.t()}); }, is_refused("a row for each sample", "[2, 10]"));
  EXPECT_FALSE(fs::exists("runs"));
}

TEST(Linking, ChangesNothingUntilAnEngineIsMade) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // In a new process.
  const auto is_untouched = [] {
    builtin_components();
    return c10::GetCPUAllocator() == c10::GetDefaultCPUAllocator() && std::signal(SIGTERM, SIG_DFL) == SIG_DFL &&
           at::get_default_dtype() == at::kFloat && at::GradMode::is_enabled();
  };
  EXPECT_EXIT(std::_Exit(is_untouched() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace stoker::test
