#include "stoker/kernels/decoder_ops.h"

#include <torch/autograd.h>

#include "stoker/base/scoped.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

void check_in_both_types(const Operation& operation, const Tensors& inputs) {
  expect_matches_aten(operation, inputs);
  expect_bf16_matches_aten(operation, inputs, {0}, /*roundings=*/2);
}

/// Returns a frozen weight with these values, in a storage format.
kernels::Weight stored_as(const at::Tensor& values, kernels::StorageFormat format) {
  if (format == kernels::StorageFormat::kFull) return values;
  const auto [integers, scales] = kernels::QuantizedMatrix::of(values);
  const bool is_int8 = format == kernels::StorageFormat::kInt8;
  const kernels::Weight weight = kernels::Weight::shared(is_int8 ? integers : values.to(at::kBFloat16));
  weight.set_storage(format);
  if (is_int8) weight.set_scales(scales);
  return weight;
}

constexpr std::array kFormats{kernels::StorageFormat::kFull, kernels::StorageFormat::kBf16,
                              kernels::StorageFormat::kInt8};

TEST(Kernels, APackedMatrixGivesTheBitsOfAnUnpackedOne) {
  on_each_instruction_set([] {
    Dice dice(30);
    for (int trial = 0; trial < 8; ++trial) {
      const at::Tensor values = at::randn({dice(1, 600), dice(1, 600)});
      const kernels::Weight packed = stored_as(values, kernels::StorageFormat::kBf16);
      packed.set_packed(kernels::PackedMatrix(packed.tensor()));
      EXPECT_TRUE(packed.as(at::kBFloat16).equal(packed.tensor()));
      packed.tensor().fill_(NAN);
      const at::Tensor x = at::randn({trial % 2 == 0 ? dice(1, 20) : dice(100, 300), values.size(1)}).requires_grad_();
      const at::Tensor bias = at::randn({values.size(0)});
      const at::Tensor y = kernels::linear(x, packed, bias);
      const at::Tensor expected = kernels::linear(x, stored_as(values, kernels::StorageFormat::kBf16), bias);
      EXPECT_TRUE(y.equal(expected));
      const at::Tensor dy = at::randn_like(y);
      EXPECT_TRUE(torch::autograd::grad({y}, {x}, {dy})[0].equal(torch::autograd::grad({expected}, {x}, {dy})[0]));
    }
  });
}

TEST(Kernels, RmsNormRotationAndGating) {
  on_each_instruction_set([] {
    Dice dice(31);
    for (int trial = 0; trial < 6; ++trial) {
      const std::array shape{dice(3, 150), 2 * dice(3, 45)};
      check_in_both_types([](const Tensors& t) { return kernels::rms_norm(t[0], t[1], 1e-5); },
                          {at::randn(shape) + 1, at::randn({shape[1]})});
      check_in_both_types([](const Tensors& t) { return kernels::swiglu(t[0]); }, {at::randn(shape) * 30});
      const at::Tensor angles = at::randn(shape);
      check_in_both_types(
          [&](const Tensors& t) {
            return kernels::rotate(t[0], angles.to(at::promote_types(t[0].scalar_type(), at::kFloat)), 2);
          },
          {at::randn({shape[0], 3 * shape[1]})});
    }
  });
}

TEST(Kernels, RmsNormIsLibTorchsAndRotationIsAComplexProduct) {
  at::manual_seed(0);
  const at::Tensor x = at::randn({9, 10});
  const at::Tensor gain = at::randn({10});
  EXPECT_LT(distance(kernels::rms_norm(x, gain, 0.1), at::rms_norm(x, {10}, gain, 0.1)), 1e-6);
  const at::Tensor angles = at::randn({9, 5});
  const at::Tensor turned = at::complex(x.slice(1, 0, 5), x.slice(1, 5)) * at::polar(at::ones_like(angles), angles);
  EXPECT_LT(distance(kernels::rotate(x, at::cat({angles.cos(), angles.sin()}, 1), 1),
                     at::cat({at::real(turned), at::imag(turned)}, 1)),
            1e-6);
}

TEST(Kernels, GroupedQueryAttentionInAWindow) {
  on_each_instruction_set([] {
    Dice dice(32);
    for (int trial = 0; trial < 6; ++trial) {
      const at::Tensor offsets = at::tensor({int64_t{0}, dice(100, 200), int64_t{1}, dice(2, 60)}).cumsum(0);
      const auto rows = offsets[-1].item<int64_t>();
      const int64_t groups = dice(1, 2);
      const kernels::Attention attention{offsets,
                                         groups * dice(1, 3),
                                         {trial % 2 * 0.2, at::randint(int64_t{1} << 32, {rows}, at::kLong)},
                                         /*causal=*/true,
                                         groups,
                                         trial < 4 ? std::optional(dice(2, 40)) : std::nullopt};
      check_in_both_types([&](const Tensors& t) { return kernels::self_attention(t[0], {}, attention); },
                          {at::randn({rows, (attention.heads + 2 * groups) * dice(2, 70)})});
    }
  });
}

TEST(Kernels, AWindowAndACacheGiveLibTorchsAttention) {
  on_each_instruction_set([] {
    const at::Tensor qkv = at::randn({60, int64_t{8} * 19});
    const Tensors parts = qkv.to(at::kDouble).view({60, 8, 19}).transpose(0, 1).split_with_sizes({4, 2, 2});
    const at::Tensor expected =
        at::scaled_dot_product_attention(parts[0], parts[1], parts[2], at::ones({60, 60}, at::kBool).tril().triu(-6), 0,
                                         false, std::nullopt, /*enable_gqa=*/true)
            .transpose(0, 1)
            .flatten(1);
    const kernels::Attention attention{at::tensor({0, 60}, at::kLong), 4, {}, true, 2, 7};
    EXPECT_LT(distance(kernels::self_attention(qkv, {}, attention), expected), 1e-6);

    const at::Tensor rows = at::tensor({2, 41}, at::kLong);
    for (const at::Tensor& x : {qkv, qkv.to(at::kDouble)}) {
      const at::Tensor actual = kernels::cached_attention(
          x.index_select(0, rows).slice(1, 0, 4 * 19), {x.slice(1, 4 * 19), at::zeros_like(rows), rows + 1}, attention);
      EXPECT_LT(distance(actual, expected.index_select(0, rows)), 1e-6);
    }
  });
}

TEST(Kernels, FrozenWeightsInEveryFormatWithAdapters) {
  on_each_instruction_set([] {
    Dice dice(33);
    for (int trial = 0; trial < 6; ++trial) {
      const std::array size{dice(9, 40), dice(20, 400), dice(1, 300), dice(8, 40), dice(1, 20)};
      const auto& [rows, in, out, other_out, rank] = size;
      const std::array weights{stored_as(at::randn({out, in}), kFormats.at(trial % 3)),
                               stored_as(at::randn({other_out, in}), kFormats.at(trial % 3))};
      const Tensors biases = at::randn({out + other_out}).split_with_sizes({out, other_out});
      const auto operation = [&](const Tensors& t) {
        if (t[0].dtype() == at::kFloat) {
          return kernels::linear(t[0],
                                 {{weights[0], biases[0]}, {weights[1], biases[1], kernels::LowRank{t[1], t[2], 0.3}}});
        }
        const at::Tensor merged =
            at::cat({weights[0].as(at::kDouble), weights[1].as(at::kDouble) + 0.3 * t[2].mm(t[1])});
        return at::linear(t[0], merged, at::cat(biases).to(at::kDouble));
      };
      expect_matches_aten(operation, {at::randn({rows, in}), at::randn({rank, in}), at::randn({other_out, rank})});

      const Scoped generating(kernels::Policy{.generates = true});
      const at::Tensor few = at::randn({dice(1, 8), in});
      EXPECT_LT(distance(kernels::linear(few, weights[0], biases[0]),
                         at::linear(few.to(at::kDouble), weights[0].as(at::kDouble), biases[0].to(at::kDouble))),
                2e-6);
    }
  });
}

TEST(Kernels, Int8RoundsEachRowToItsOwnScale) {
  at::manual_seed(0);
  const at::Tensor matrix = at::randn({4, 99}) * at::tensor({1e-6F, 1.0F, 1e6F, 0.0F}).unsqueeze(1);
  const at::Tensor errors = (kernels::QuantizedMatrix::of(matrix).values() - matrix).abs().amax(1);
  EXPECT_TRUE(errors.le(matrix.abs().amax(1) / 253).all().item<bool>());
}

/// The logits are too many for one chunk, both when the projection is frozen and when it is trained.
TEST(Kernels, TheVocabularyLossIsTheSameInChunks) {
  at::manual_seed(0);
  const at::Tensor labels = at::randint(50'000, {1'400}, at::kLong);
  const at::Tensor shares = at::rand({1'400});
  const at::Tensor x = at::randn({1'400, 3}).requires_grad_();
  for (const bool is_trained : {false, true}) {
    const at::Tensor weight = at::randn({50'000, 3}).requires_grad_(is_trained);
    const auto gradients_in = [&](int64_t parts) {
      x.mutable_grad().reset();
      weight.mutable_grad().reset();
      for (int64_t i = 0; i < parts; ++i) {
        const at::Tensor losses =
            kernels::projected_cross_entropy(x.chunk(parts)[i], {weight}, labels.chunk(parts)[i]).losses;
        (losses * shares.chunk(parts)[i]).sum().backward();
      }
      return is_trained ? at::cat({x.grad(), weight.grad()}) : x.grad();
    };
    EXPECT_LT(distance(gradients_in(1), gradients_in(7)), 1e-5);
  }
}

}  // namespace
}  // namespace stoker::test
