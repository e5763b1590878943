#include "stoker/nn/recompute.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>

#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Recomputing = WithRecipes;

TEST_F(Recomputing, ChangesNoBitOfWeightsOrStatistics) {
  for (const std::string precision : {"fp32", "bf16"}) {
    const Words base{"model=resnet8", "train={duration: 4 steps, micro_batch_size: 9}", "train.precision=" + precision};
    run(precision, base);
    for (const std::string blocks : {"all", "2"}) {
      run(precision + blocks, base + Words{"train.recompute=" + blocks});
      expect_identical_runs(precision + blocks, precision);
    }
  }
}

TEST_F(Recomputing, WorksWithSyncBatchAndZero2) {
  for (const std::string blocks : {"off", "all"}) {
    const Result result = stoker({"train", "images.yaml", "--out", blocks, "model.norm=sync_batch", "train.threads=1",
                                  "parallel={data: 3, zero: 2, bucket_size: 1 kB}", "train.recompute=" + blocks});
    ASSERT_EQ(result.status, 0) << result.errors;
  }
  expect_identical_runs("all", "off");
}

TEST(Recompute, RepeatsAStockModulesDropoutAndUpdatesItsStatisticsOnce) {
  const auto train = [](bool recomputes) {
    at::manual_seed(0);
    torch::nn::Sequential layers(torch::nn::Linear(6, 6), torch::nn::BatchNorm1d(6), torch::nn::Dropout(0.5));
    int calls = 0;
    const auto block = [&](const Tensors& t) {
      ++calls;
      return Tensors{layers->forward(t[0]) * t[1], t[1]};
    };
    // The first call's input needs no gradient, and both calls share the parameters.
    Tensors values{at::randn({5, 6}), at::randint(1, 3, {5, 1}, at::kLong)};
    for (int i = 0; i < 2; ++i) values = recomputes ? nn::recompute(*layers, block, values) : block(values);
    values[0].square().sum().backward();
    EXPECT_EQ(calls, recomputes ? 4 : 2);

    Tensors state{at::rand({3})};  // The generator is where it would have been.
    for (const at::Tensor& parameter : layers->parameters()) state.push_back(parameter.grad().flatten());
    for (const at::Tensor& buffer : layers->buffers()) state.push_back(buffer.flatten().to(at::kFloat));
    return at::cat(state);
  };
  EXPECT_LT(distance(train(true), train(false)), 1e-6);
}

TEST(Recompute, RefusesACapturedActivation) {
  const at::Tensor earlier = at::randn({3}).requires_grad_().sin();
  EXPECT_THAT(
      [&] {
        nn::recompute(torch::nn::Module(), [&](const Tensors& t) { return Tensors{t[0] * earlier}; }, {at::ones({3})});
      },
      ::testing::ThrowsMessage<Error>(mentions("pass it as an input")));
}

}  // namespace
}  // namespace stoker::test
