// The kernels that exported models and stock modules need, and Stoker's own models do not.
#include "stoker/kernels/ops.h"
#include "stoker/kernels/padded_ops.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

constexpr std::array kActivations{kernels::Activation::kRelu,     kernels::Activation::kGelu,
                                  kernels::Activation::kGeluTanh, kernels::Activation::kRelu6,
                                  kernels::Activation::kSilu,     kernels::Activation::kHardSwish};

TEST(Kernels, ConvolutionWithGroups) {
  on_each_instruction_set([] {
    Dice dice(41);
    for (int trial = 0; trial < 24; ++trial) {
      const int64_t width = std::array{1, 1, 2, 4, 8, 3}.at(static_cast<size_t>(trial % 6));
      const int64_t groups = dice(2, width == 1 ? 40 : 7);
      const int64_t size = dice(1, trial < 12 ? 3 : 8);
      const kernels::Window window{size, dice(1, 3), dice(0, size - 1), dice(1, 2)};
      const auto side = [&] { return dice(0, 12) + (size - 1) * window.dilation + 1; };
      const Tensors inputs{at::randn({trial == 1 ? 37 : dice(1, 4), groups * width, side(), side()}),
                           at::randn({groups * width, width, size, size}),
                           dice.flip() ? at::randn({groups * width}) : at::Tensor()};
      SCOPED_TRACE(fmt::format("{} * {}", inputs[0].sizes().vec(), inputs[1].sizes().vec()));
      const Operation convolve = [&](const Tensors& t) { return kernels::conv2d(t[0], t[1], t[2], window, groups); };
      expect_matches_aten(convolve, inputs);
      if (trial < 6) expect_bf16_matches_aten(convolve, inputs, {0});
    }
  });
}

TEST(Kernels, ActivationFunctionsAloneAndAfterANorm) {
  on_each_instruction_set([] {
    Dice dice(42);
    for (const kernels::Activation activation : kActivations) {
      const int64_t channels = dice(3, 40);
      const at::Tensor x = at::randn({dice(2, 5), channels, dice(2, 9), dice(2, 9)}) * 4;
      expect_matches_aten([&](const Tensors& t) { return kernels::activate(t[0].transpose(1, 3), activation); },
                          {x * 10});
      expect_matches_aten([&](const Tensors& t) { return kernels::activate(t[0].slice(1, 1), activation); }, {x});
      EXPECT_TRUE(kernels::activate(at::full({1}, NAN), activation).isnan().item<bool>());
      const auto normalize = [&](const Tensors& t) {
        const kernels::RunningStatistics running{at::zeros_like(t[1].detach()), at::ones_like(t[1].detach()), 0.1,
                                                 0.01};
        return kernels::batch_norm(t[0], running, /*from_batch=*/true, {t[1], t[2], {}, activation});
      };
      expect_matches_aten(normalize, {x, at::randn({channels}) * 3, at::randn({channels})});
      expect_matches_aten([](const Tensors& t) { return kernels::scale_channels(t[0], t[1]); },
                          {x, at::randn({x.size(0), channels})});
    }
  });
}

TEST(Kernels, AttentionWithABiasOrAMask) {
  on_each_instruction_set([] {
    Dice dice(43);
    for (int trial = 0; trial < 8; ++trial) {
      const auto [samples, heads, queries, keys, size] =
          std::array{dice(1, 3), dice(1, 3), dice(2, 70), dice(2, 90), dice(1, 40)};
      at::Tensor mask =
          at::zeros({samples, 1, queries, keys}).masked_fill(at::rand({samples, 1, queries, keys}) < 0.3, -HUGE_VAL);
      mask.select(2, 1).fill_(-HUGE_VAL);
      const kernels::Dropout dropout{trial % 3 == 0 ? 0.2 : 0,
                                     at::randint(int64_t{1} << 32, {samples * queries}, at::kLong)};
      const Tensors inputs{at::randn({samples, queries, heads, size}), at::randn({samples, heads, keys, size}),
                           at::randn({samples, heads, keys, size}),
                           trial < 6 ? at::randn({heads, queries, keys}) : at::Tensor()};
      const auto attend = [&](const Tensors& t) {
        return kernels::dot_product_attention(t[0].transpose(1, 2), t[1], t[2],
                                              {0.3, t[3].defined() ? t[3] + mask : t[3], trial % 2 == 1, dropout});
      };
      expect_matches_aten(attend, inputs);
      if (trial != 2) continue;
      const at::Tensor theirs = at::scaled_dot_product_attention(inputs[0].transpose(1, 2), inputs[1], inputs[2],
                                                                 inputs[3] + mask, 0, false, 0.3);
      EXPECT_LT(distance(attend(inputs), theirs), 1e-5);
    }
  });
}

TEST(Kernels, Lstm) {
  on_each_instruction_set([] {
    Dice dice(44);
    for (int64_t trial = 0; trial < 4; ++trial) {
      const auto [steps, samples, features, size, directions] =
          std::array{dice(1, 9), dice(1, 15), dice(1, 30), dice(1, 40), 1 + trial % 2};
      Tensors inputs{at::randn({steps, samples, features}), at::randn({directions, samples, size}),
                     at::randn({directions, samples, size})};
      for (int64_t i = 0; i < directions; ++i)
        inputs.insert(inputs.end(), {at::randn({4 * size, features}) / 3, at::randn({4 * size, size}) / 3,
                                     at::randn({4 * size}), at::randn({4 * size})});
      expect_matches_aten(
          [](const Tensors& t) {
            const auto [sequence, hidden, cell] = kernels::lstm({t[0], t[1], t[2]}, {t.begin() + 3, t.end()});
            return kernels::activate(at::cat({sequence.flatten(), hidden.flatten(), cell.flatten()}),
                                     kernels::Activation::kSilu);
          },
          inputs);
    }
  });
}

}  // namespace
}  // namespace stoker::test
