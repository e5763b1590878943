#include "stoker/kernels/sequence_ops.h"

#include "stoker/base/scoped.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

kernels::Dropout dropout_for(Dice& dice, int64_t rows) {
  return {dice.flip() ? 0.2 : 0, at::randint(int64_t{1} << 32, {rows}, at::kLong)};
}

/// In float32, and with `activations` as bfloat16.
void check(const Operation& operation, const Tensors& inputs, const std::vector<size_t>& activations) {
  expect_matches_aten(operation, inputs);
  expect_bf16_matches_aten(operation, inputs, activations, /*roundings=*/2);
}

TEST(Kernels, LinearsSideBySideWithGelu) {
  on_each_instruction_set([] {
    Dice dice(11);
    for (int trial = 0; trial < 6; ++trial) {
      const int64_t in = dice(8, 50);
      const std::array out{dice(1, 40), dice(8, 40)};
      check(
          [](const Tensors& t) {
            return kernels::linear(t[0], {{t[1], t[2]}, {t[3], t[4]}}, kernels::Activation::kGelu);
          },
          {at::randn({dice(8, 30), in}), at::randn({out[0], in}) / 3, at::randn({out[0]}), at::randn({out[1], in}) / 3,
           at::randn({out[1]})},
          {0});
    }
  });
}

TEST(Kernels, LayerNormDropoutAndRows) {
  on_each_instruction_set([] {
    Dice dice(12);
    for (int trial = 0; trial < 12; ++trial) {
      const std::array shape{dice(3, 200), dice(5, 90)};
      const kernels::Dropout dropout = dropout_for(dice, shape[0]);
      check([&](const Tensors& t) { return kernels::layer_norm(t[0], {t[1], t[2], t[3]}, 1e-12, dropout); },
            {at::randn(shape) + 3, at::randn({shape[1]}), at::randn({shape[1]}),
             dice.flip() ? at::randn(shape) : at::Tensor()},
            {0, 3});
      check([&](const Tensors& t) { return kernels::dropout(t[0], {0.3, dropout.keys}); }, {at::randn(shape)}, {0});
      const at::Tensor rows = at::randint(shape[0], {shape[0]}, at::kLong);
      check([&](const Tensors& t) { return kernels::embedding(trial % 2 == 0 ? t[0] : -t[0], rows); },
            {at::randn(shape)}, {0});
    }
  });
}

TEST(Kernels, DropoutKeepsItsShareWithoutPatterns) {
  const at::Tensor keys = at::arange(512, at::kLong);  // The worst case: real ones are random.
  const at::Tensor dropped = kernels::dropout(at::ones({512, 512}), {0.1, keys}).eq(0).to(at::kDouble) - 0.1;
  EXPECT_NEAR(dropped.mean().item<double>(), 0, 2e-3);
  for (const int64_t axis : {0, 1}) {
    EXPECT_NEAR((dropped * dropped.roll(1, axis)).mean().item<double>() / 0.09, 0, 8e-3);
    EXPECT_NEAR(dropped.sum(axis).var().item<double>() / (512 * 0.09), 1, 0.25);
  }
}

TEST(Kernels, Attention) {
  on_each_instruction_set([] {
    Dice dice(13);
    for (int trial = 0; trial < 12; ++trial) {
      const at::Tensor offsets = at::tensor({int64_t{0}, dice(2, 110), int64_t{1}, dice(2, 60)}).cumsum(0);
      const auto rows = offsets[-1].item<int64_t>();
      const kernels::Attention attention{offsets, dice(1, 3), dropout_for(dice, rows), trial % 3 == 0};
      const int64_t size = dice(2, 70);
      check([&](const Tensors& t) { return kernels::self_attention(t[0], t[1], attention); },
            {at::randn({rows, 3 * attention.heads * size}),
             trial % 2 == 0 ? at::randn({2 * dice(1, 16) + 1, size}) : at::Tensor()},
            {0});
    }
  });
}

TEST(Kernels, CrossAttention) {
  on_each_instruction_set([] {
    Dice dice(15);
    for (int trial = 0; trial < 8; ++trial) {
      const at::Tensor offsets = at::tensor({int64_t{0}, dice(2, 110), dice(0, 1), dice(1, 9)}).cumsum(0);
      const at::Tensor key_offsets = at::tensor({int64_t{0}, dice(2, 30), dice(1, 5), dice(1, 90)}).cumsum(0);
      const auto rows = offsets[-1].item<int64_t>();
      const kernels::Attention attention{offsets, dice(1, 3), dropout_for(dice, rows)};
      const int64_t hidden = attention.heads * dice(2, 70);
      check([&](const Tensors& t) { return kernels::cross_attention(t[0], t[1], key_offsets, attention); },
            {at::randn({rows, hidden}), at::randn({key_offsets[-1].item<int64_t>(), 2 * hidden})}, {0, 1});
    }
  });
}

TEST(Kernels, CausalAttentionIsLibTorchs) {
  at::manual_seed(0);
  const at::Tensor qkv = at::randn({60, 3, 2, 5});
  const Tensors parts = qkv.to(at::kDouble).permute({1, 2, 0, 3}).unbind();
  const at::Tensor expected = at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, /*is_causal=*/true);
  const at::Tensor actual = kernels::self_attention(qkv.flatten(1), {}, {at::tensor({0, 60}, at::kLong), 2, {}, true});
  EXPECT_LT(distance(actual, expected.transpose(0, 1).flatten(1)), 1e-6);
}

TEST(Kernels, RowsOfADenseLayerGiveTheSameBitsInAnyCompany) {
  on_each_instruction_set([] {
    Dice dice(16);
    for (int trial = 0; trial < 6; ++trial) {
      const std::array size{dice(2, 90), dice(1, 700), dice(1, 200)};
      const Tensors t{at::randn({size[0], size[1]}), at::randn({size[2], size[1]}), at::randn({size[2]})};
      expect_matches_aten([](const Tensors& x) { return kernels::linear(x[0], x[1], x[2]); }, t);
      EXPECT_TRUE(kernels::linear(t[0], t[1], t[2]).slice(0, -1).equal(kernels::linear(t[0].slice(0, -1), t[1], t[2])));
    }
  });
}

TEST(Kernels, RelativeAttentionIsItsFormula) {
  at::manual_seed(0);
  const at::Tensor qkv = at::randn({7, 3, 2, 4});
  const at::Tensor table = at::randn({5, 4});
  const at::Tensor exact = qkv.to(at::kDouble);
  const at::Tensor expected = at::empty({7, 2, 4}, at::kDouble);
  for (int64_t head = 0; head < 2; ++head) {
    for (int64_t i = 0; i < 7; ++i) {
      const at::Tensor r = table.to(at::kDouble).index_select(0, (at::arange(7) - i).clamp(-2, 2) + 2);
      const at::Tensor scores = (exact.select(1, 1).select(1, head) + r).mv(exact[i][0][head]) / 2;
      expected[i][head] = (exact.select(1, 2).select(1, head) + r).t().mv(scores.softmax(0));
    }
  }
  const at::Tensor actual = kernels::self_attention(qkv.flatten(1), table, {at::tensor({0, 7}, at::kLong), 2});
  EXPECT_LT(distance(actual, expected.flatten(1)), 1e-6);
}

TEST(Kernels, LinearFusedWithItsLoss) {
  on_each_instruction_set([] {
    Dice dice(14);
    for (int trial = 0; trial < 8; ++trial) {
      const std::array size{dice(3, 40), dice(4, 30), dice(5, 300)};
      const at::Tensor labels = at::randint(size[2], {size[0]}, at::kLong).index_put_({1}, kernels::kNoLabel);
      const auto operation = [&](const Tensors& t) {
        return kernels::projected_cross_entropy(t[0], {t[1], t[2]}, labels, trial % 2 * 0.1).losses;
      };
      const Tensors inputs{at::randn({size[0], size[1]}), at::randn({size[2], size[1]}) / 3, at::randn({size[2]})};
      expect_matches_aten(operation, inputs);
      expect_bf16_matches_aten([&](const Tensors& t) { return operation(t).to(t[0].dtype()); }, inputs, {0},
                               /*roundings=*/2);
    }
  });
}

}  // namespace
}  // namespace stoker::test
