#include "stoker/nn/whitening.h"

#include "tests/support/runs.h"

namespace stoker::test {
namespace {

TEST(Whitening, DecorrelatesThePatchesOfSmoothImagesWithCorrelatedColours) {
  at::manual_seed(0);
  const auto smooth = [](int64_t channels) { return at::avg_pool2d(at::randn({200, channels, 20, 20}), 4, 1); };
  const at::Tensor images = 8 * smooth(1) + 4 * smooth(3);
  const auto covariance_of = [](const at::Tensor& x) { return x.transpose(0, 1).flatten(1).cov(); };
  ASSERT_GT(distance(covariance_of(at::im2col(images, {2, 2}, {1, 1}, {0, 0}, {1, 1})), at::eye(12)), 1);

  nn::Whitening layer(3, /*sync=*/false, kernels::Activation::kNone);
  const Tensors halves = layer.forward(images, {}).chunk(2, 1);
  EXPECT_LT(distance(covariance_of(halves[0]), at::eye(12)), 0.05);
  EXPECT_LT(distance(halves[1], -halves[0]), 1e-6);
  EXPECT_TRUE(layer.parameters().empty());
}

TEST(IdentityInitializer, MakesAConvolutionCopyItsInput) {
  const at::Tensor x = at::randn({2, 4, 5, 5});
  for (const int64_t out : {3, 4, 7}) {
    const at::Tensor weight = at::empty({out, 4, 3, 3}, at::kFloat, at::MemoryFormat::ChannelsLast);
    nn::Initializer::identity(36).fill(weight, Random(0), weight.sizes(), {});
    const int64_t copied = std::min<int64_t>(out, 4);
    EXPECT_LT(distance(at::conv2d(x, weight, {}, 1, 1).slice(1, 0, copied), x.slice(1, 0, copied)), 1e-6);
    EXPECT_TRUE(weight.slice(0, copied).ne(0).all().item<bool>());
  }
}

using WhitenedConvNet = WithRecipes;

TEST_F(WhitenedConvNet, NeedsTheStatisticsOfABatch) {
  EXPECT_THAT([] { run("run", {"model={type: convnet, whitening: true, norm: group}"}); },
              is_refused("model.whitening", "batch"));
}

}  // namespace
}  // namespace stoker::test
