#include "stoker/kernels/ops.h"

#include <ATen/autocast_mode.h>

#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/runtime/threads.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

using kernels::Activation;
using kernels::Window;

/// Channels-last or not, at random.
at::Tensor images(Dice& dice, at::IntArrayRef shape) {
  return at::randn(shape).contiguous(dice.flip() ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

at::Tensor conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return kernels::conv2d(x, weight, bias, window);
}

at::Tensor conv2d_relu_pool(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return kernels::conv2d_relu_pool(x, weight, bias, window);
}

struct Convolution {
  Window window;
  Tensors inputs;

  Convolution(Dice& dice, int64_t samples, int64_t in, int64_t out, Window shape, int64_t least_side, int64_t most_side)
      : window(shape) {
    const auto side = [&] {
      return std::max(dice(least_side, most_side), window.size - 2 * window.padding + least_side - 1);
    };
    inputs = {images(dice, {samples, in, side(), side()}), images(dice, {out, in, window.size, window.size}),
              dice.flip() ? at::randn({out}) : at::Tensor()};
  }

  using Form = at::Tensor (*)(const at::Tensor&, const at::Tensor&, const at::Tensor&, Window);

  void check(Form operation = conv2d) const {
    SCOPED_TRACE(fmt::format("{} * {}, stride {}, padding {}", inputs[0].sizes().vec(), inputs[1].sizes().vec(),
                             window.stride, window.padding));
    expect_matches_aten([&](const Tensors& t) { return operation(t[0], t[1], t[2], window); }, inputs);
  }
};

TEST(Kernels, ConvolutionInOneDnn) {
  const Scoped direct(kernels::Policy{.winograd = false});
  Dice dice(1);
  at::manual_seed(0);
  for (int trial = 0; trial < 25; ++trial) {
    const Convolution convolution(dice, dice(1, 5), dice(1, 15), dice(33, 70), {dice(1, 7), dice(1, 3), dice(0, 3)}, 1,
                                  14);
    convolution.check();
  }
  Convolution(dice, 3, 64, 48, {3, 1, 1}, 9, 12).check();
}

TEST(Kernels, ConvolutionWithFewChannels) {
  on_each_instruction_set([] {
    Dice dice(2);
    for (int trial = 0; trial < 30; ++trial) {
      const Convolution convolution(dice, dice(8, 50), dice(1, 7), dice(1, 20), {dice(1, 5), 1, dice(0, 3)}, 2, 13);
      ASSERT_TRUE(kernels::cpu::is_narrow(convolution.inputs[0], convolution.inputs[1], convolution.window));
      convolution.check(trial % 2 == 0 ? conv2d : conv2d_relu_pool);
    }
  });
}

TEST(Kernels, ConvolutionOfOnePixel) {
  on_each_instruction_set([] {
    Dice dice(22);
    for (int trial = 0; trial < 8; ++trial)
      Convolution(dice, dice(1, 7), trial == 0 ? 1 : dice(1, 300), trial == 1 ? 1 : dice(1, 300), {1}, 1, 14).check();
  });
}

TEST(Kernels, ConvolutionOfPatches) {
  on_each_instruction_set([] {
    Dice dice(24);
    for (int trial = 0; trial < 20; ++trial) {
      const Window window{dice(1, 5), dice(2, 4), dice(0, 3)};
      const Convolution convolution(dice, dice(1, 4), dice(64, 90), dice(1, 15), window, 1, 14);
      ASSERT_TRUE(kernels::cpu::suits_patches(convolution.inputs[0], window));
      convolution.check();
    }
    Convolution(dice, 5, 65, 3, {3, 2, 1}, 58, 60).check();  // Its patches are unfolded in two parts.
    Convolution(dice, 3, 9, 37, {1}, 53, 60).check();        // Its weights' gradient is summed in slices.
  });
}

TEST(Kernels, ConvolutionByWinograd) {
  on_each_instruction_set([] {
    Dice dice(12);
    for (int trial = 0; trial < 10; ++trial) {
      const Convolution convolution(dice, dice(1, 9), trial == 1 ? 16 : dice(16, 70), trial == 0 ? 259 : dice(16, 70),
                                    {3, 1, dice(0, 2)}, 12, 18);
      const auto& [x, weight] = std::tie(convolution.inputs[0], convolution.inputs[1]);
      ASSERT_TRUE(kernels::cpu::suits_winograd(x, weight, convolution.window));
      convolution.check();
      const at::Tensor all = kernels::conv2d(x, weight, {}, convolution.window);
      EXPECT_TRUE(kernels::conv2d(x.narrow(0, -1, 1), weight, {}, convolution.window).equal(all.narrow(0, -1, 1)));
    }
  });
}

TEST(Kernels, ConvolutionOnTinyMaps) {
  const Scoped direct(kernels::Policy{.winograd = false});
  on_each_instruction_set([] {
    Dice dice(3);
    for (int trial = 0; trial < 20; ++trial) {
      const int64_t size = 2 * dice(0, 2) + 1;
      const Convolution convolution(dice, dice(1, 15), dice(64, 140), dice(64, 140), {size, dice(1, 2), size / 2}, 1,
                                    4);
      ASSERT_TRUE(kernels::cpu::has_tiny_maps(convolution.inputs[0], convolution.inputs[1], convolution.window));
      convolution.check();
    }
  });
}

TEST(Kernels, TallProductsGiveEachRowItsOwnResult) {
  on_each_instruction_set([] {
    Dice dice(13);
    for (const bool int16 : {false, true}) {
      const Scoped policy(kernels::Policy{.int16 = int16});
      // A thread keeps the packed weight from one block of rows to the next. The last depth is too large to keep.
      for (const int64_t depth : {dice(48, 256), dice(257, 700), int64_t{2100}}) {
        const at::Tensor x = at::randn({dice(600, 900), depth});
        const at::Tensor weight = at::randn({dice(520, 700), depth});
        const at::Tensor all = kernels::linear(x, weight, {});
        for (int64_t row = 0; row + 100 <= x.size(0); row += 100)
          EXPECT_TRUE(kernels::linear(x.narrow(0, row, 100), weight, {}).equal(all.narrow(0, row, 100))) << depth;
      }
    }
  });
}

TEST(Kernels, Linear) {
  Dice dice(4);
  at::manual_seed(0);
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t in = trial < 3 ? 1 : dice(1, 130);
    const int64_t out = trial % 3 == 0 ? 1 : dice(1, 130);
    const Activation activation = out > 1 && dice.flip() ? Activation::kRelu : Activation::kNone;
    expect_matches_aten(
        [&](const Tensors& t) { return kernels::linear(t[0], t[1], t[2], activation); },
        {at::randn({dice(1, 40), in}), at::randn({out, in}), dice.flip() ? at::randn({out}) : at::Tensor()});
  }
  const Tensors t{at::randn({2, 3, 5}), at::randn({4, 5}), at::randn({4})};
  EXPECT_LT(distance(kernels::linear(t[0], t[1], t[2]), at::linear(t[0], t[1], t[2])), 1e-6);
}

// Layers take this path only with bf16 instructions, but oneDNN can do without those on any CPU with AVX-512.
TEST(Kernels, ProductsInBf16) {
  if (kernels::instruction_set() != "AVX-512") GTEST_SKIP() << "oneDNN has no bf16 products on this CPU";
  Dice dice(25);
  at::manual_seed(0);
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return (dice.flip() ? at::randn({rows, columns}) : at::randn({columns, rows}).t()).to(at::kBFloat16);
  };
  for (int trial = 0; trial < 8; ++trial) {
    const at::Tensor a = matrix(dice(2, 90), dice(2, 300));
    const at::Tensor b = matrix(a.size(1), dice(2, 90));
    const at::Tensor bias = at::randn({b.size(1)});
    const at::Tensor expected = at::addmm(bias.to(at::kDouble), a.to(at::kDouble), b.to(at::kDouble));
    const at::Tensor rounded = a.new_empty(expected.sizes());
    kernels::cpu::multiply(rounded, a, b, bias);
    EXPECT_LT(distance(rounded, expected), 0x1p-8);
    const at::Tensor sums = bias.repeat({a.size(0), 1});
    kernels::cpu::add_product(sums, a, b);
    EXPECT_LT(distance(sums, expected), 1e-6);
  }
}

TEST(Kernels, LinearInManyPiecesGivesTheSameBitsOnAnyThreads) {
  const int threads = at::get_num_threads();
  on_each_instruction_set([] {
    Dice dice(23);
    for (int trial = 0; trial < 4; ++trial) {
      const std::array size{dice(1, 1100), dice(1, 600), dice(1, 600)};
      const Tensors t{at::randn({size[0], size[1]}), at::randn({size[2], size[1]}), at::randn({size[2]})};
      use_threads(1);
      const at::Tensor alone = kernels::linear(t[0], t[1], t[2]);
      use_threads(dice(2, 7));
      expect_matches_aten([](const Tensors& x) { return kernels::linear(x[0], x[1], x[2]); }, t);
      EXPECT_TRUE(kernels::linear(t[0], t[1], t[2]).equal(alone));
    }
  });
  use_threads(threads);
}

TEST(Kernels, Pooling) {
  on_each_instruction_set([] {
    Dice dice(5);
    for (int trial = 0; trial < 25; ++trial) {
      const int64_t size = dice(1, 4);
      const Window window{size, dice(1, 3), dice(0, size / 2)};
      // Rounding makes ties, which must go to the first pixel.
      const at::Tensor x = images(dice, {dice(1, 5), dice(1, 40), dice(size, 11), dice(size, 11)}).round();
      expect_matches_aten([&](const Tensors& t) { return kernels::max_pool2d(t[0], window); }, {x});
      expect_matches_aten([](const Tensors& t) { return kernels::global_average_pool(t[0]); }, {x});
    }
  });
}

Tensors norm_inputs(Dice& dice, int64_t channels) {
  const std::array shape{dice(2, 9), channels, dice(2, 12), dice(2, 12)};
  return {3 * images(dice, shape) + 2, at::randn({channels}), at::randn({channels}),
          dice.flip() ? images(dice, shape) : at::Tensor()};
}

TEST(Kernels, BatchNorm) {
  on_each_instruction_set([] {
    Dice dice(6);
    for (int trial = 0; trial < 25; ++trial) {
      const int64_t channels = dice(1, 150);
      const bool from_batch = trial % 3 != 0;
      const Activation activation = dice.flip() ? Activation::kRelu : Activation::kNone;
      const at::Tensor start = at::rand({2, channels}) + 0.5;
      std::map<at::ScalarType, at::Tensor> ends;
      expect_matches_aten(
          [&](const Tensors& t) {
            const at::Tensor running = ends[t[0].scalar_type()] = start.to(t[0].dtype(), false, /*copy=*/true);
            return kernels::batch_norm(t[0], {running[0], running[1]}, from_batch, {t[1], t[2], t[3], activation});
          },
          norm_inputs(dice, channels));
      EXPECT_LT(distance(ends[at::kFloat], ends[at::kDouble]), 1e-6);
    }
  });
}

TEST(Kernels, GroupNorm) {
  on_each_instruction_set([] {
    Dice dice(7);
    for (int trial = 0; trial < 25; ++trial) {
      const int64_t groups = dice(1, 12);
      const Activation activation = dice.flip() ? Activation::kRelu : Activation::kNone;
      expect_matches_aten(
          [&](const Tensors& t) { return kernels::group_norm(t[0], groups, {t[1], t[2], t[3], activation}); },
          norm_inputs(dice, groups * dice(1, 30)));
    }
  });
}

TEST(Kernels, NormKeepsItsPrecisionUnderALargeMean) {
  at::manual_seed(0);
  const at::Tensor x = at::randn({64, 5, 16, 16}) + 1000;
  const at::Tensor y = kernels::batch_norm(x, {at::zeros({5}), at::ones({5})}, true, {at::ones({5}), at::zeros({5})});
  EXPECT_LT(distance(y.var({0, 2, 3}, false), at::ones({5})), 1e-4);
}

TEST(Kernels, CrossEntropy) {
  on_each_instruction_set([] {
    Dice dice(8);
    for (int trial = 0; trial < 25; ++trial) {
      const int64_t classes = dice(2, 70);
      const double smoothing = dice.flip() ? 0.1 : 0;
      const at::Tensor logits = (at::randn({dice(5, 30), classes}) * (trial < 3 ? 300 : 2)).round();
      const at::Tensor labels = at::randint(classes, {logits.size(0)}, at::kLong).index_put_({1}, kernels::kNoLabel);
      expect_matches_aten([&](const Tensors& t) { return kernels::cross_entropy(t[0], labels, smoothing).loss_sum; },
                          {logits});

      const at::Tensor ranks = kernels::cross_entropy(logits, labels, smoothing).ranks;
      EXPECT_TRUE(ranks.equal(kernels::cross_entropy(logits.to(at::kDouble), labels, smoothing).ranks));
      EXPECT_TRUE((ranks == 0).equal(logits.argmax(1) == labels));
    }
  });
}

TEST(Kernels, ConvolutionAndLinearInBf16) {
  on_each_instruction_set([] {
    Dice dice(9);
    // Narrow, on tiny maps, by Winograd's method, and in oneDNN.
    for (const auto& [in, out, side] :
         {std::array{3, 7, 9}, {70, 65, 2}, {37, 70, 11}, {20, 37, 9}, {12, 37, 9}, {3, 40, 6}}) {
      const Convolution convolution(dice, dice(8, 20), in, out, {3, 1, 1}, side, side);
      expect_bf16_matches_aten([&](const Tensors& t) { return kernels::conv2d(t[0], t[1], t[2], convolution.window); },
                               convolution.inputs, {0});
      expect_bf16_matches_aten([](const Tensors& t) { return kernels::linear(t[0], t[1], t[2]); },
                               {at::randn({dice(1, 40), in}), at::randn({out, in}), at::randn({out})}, {0});
    }
    for (const Window window : {Window{1}, {1, 2}, {3, 2, 1}}) {
      expect_bf16_matches_aten([&](const Tensors& t) { return kernels::conv2d(t[0], t[1], t[2], window); },
                               Convolution(dice, 3, 67, 21, window, 9, 12).inputs, {0});
    }
  });
}

TEST(Kernels, GradientOfAWeightIsNotRoundedToBf16) {
  at::manual_seed(0);
  const at::Tensor x = at::randn({40, 24}).to(at::kBFloat16);
  const at::Tensor upstream = at::randn({40, 16}).to(at::kBFloat16);
  for (const auto backend : {kernels::Backend::kTuned, kernels::Backend::kAten}) {
    const Scoped policy(kernels::Policy{.backend = backend, .half = at::kBFloat16});
    const at::Tensor weight = at::randn({16, 24}).requires_grad_();
    at::autocast::set_autocast_enabled(at::kCPU, true);  // The engine does this too, for stock layers.
    const at::Tensor y = kernels::linear(x, weight, {});
    at::autocast::set_autocast_enabled(at::kCPU, false);
    y.backward(upstream);
    EXPECT_LT(distance(weight.grad(), at::mm(upstream.t().to(at::kDouble), x.to(at::kDouble))), 1e-6);
  }
}

TEST(Kernels, NormsAndPoolingInBf16) {
  on_each_instruction_set([] {
    Dice dice(10);
    for (int trial = 0; trial < 8; ++trial) {
      const Tensors inputs = norm_inputs(dice, 3 * dice(1, 30));
      const auto tail = [](const Tensors& t) { return kernels::NormEpilogue{t[1], t[2], t[3], Activation::kRelu}; };
      expect_bf16_matches_aten([&](const Tensors& t) { return kernels::group_norm(t[0], 3, tail(t)); }, inputs, {0, 3});
      expect_bf16_matches_aten(
          [&](const Tensors& t) {
            return kernels::batch_norm(t[0], {at::zeros_like(t[1]), at::ones_like(t[1])}, true, tail(t));
          },
          inputs, {0, 3});
      expect_bf16_matches_aten([](const Tensors& t) { return kernels::max_pool2d(t[0], {3, 2, 1}); }, {inputs[0]}, {0});
      expect_bf16_matches_aten([](const Tensors& t) { return kernels::global_average_pool(t[0]); }, {inputs[0]}, {0});
    }
  });
}

TEST(Kernels, NeverSwallowANaN) {
  on_each_instruction_set([] {
    const at::Tensor x = at::randn({16, 3, 6, 6}).index_put_({9, 1, 2, 3}, std::nan(""));
    const at::Tensor ones = at::ones({3});
    const at::Tensor labels = at::zeros({16}, at::kLong);
    for (const at::Tensor& y :
         {kernels::conv2d_relu_pool(x, at::randn({4, 3, 3, 3}), {}, {3, 1, 1}), kernels::max_pool2d(x, {2, 2}),
          kernels::batch_norm(x, {ones, ones}, false, {ones, ones, {}, Activation::kRelu}),
          kernels::linear(x.flatten(1), at::randn({4, 108}), {}, Activation::kRelu),
          kernels::cross_entropy(x.flatten(1), labels, 0).loss_sum}) {
      EXPECT_TRUE(y.isnan().any().item<bool>()) << y.sizes();
    }
  });
}

TEST(Kernels, RefuseArgumentsThatDoNotFit) {
  const auto fails = [](const char* text) { return ::testing::ThrowsMessage<Error>(HasSubstr(text)); };
  const at::Tensor x = at::randn({16, 3, 4, 4});
  EXPECT_THAT([&] { kernels::conv2d(x, at::randn({4, 2, 3, 3}), {}, {3}); },
              fails("the weight must be float [4, 3, 3, 3]"));
  EXPECT_THAT([&] { kernels::conv2d(x, at::randn({4, 3, 5, 5}), {}, {5}); }, fails("must fit the input"));
  EXPECT_THAT([&] { kernels::group_norm(x, 2, {at::ones({3}), at::ones({3})}); }, fails("must divide"));
  EXPECT_THAT([&] { kernels::cross_entropy(x.flatten(1), at::full({16}, 48, at::kLong), 0); }, fails("from 0 to 47"));
}

TEST(Kernels, TheAtenBackendLeavesTheTunedOnesOut) {
  const Scoped policy(kernels::Policy{kernels::Backend::kAten});
  EXPECT_THAT(kernels::max_pool2d(at::randn({1, 1, 2, 2}).requires_grad_(), {2, 2}).grad_fn()->name(),
              HasSubstr("MaxPool2D"));
}

}  // namespace
}  // namespace stoker::test
