// Products of 16-bit integers, against ATen in float64.
#include "stoker/kernels/cpu/simd/int16.h"

#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/padded_ops.h"
#include "stoker/kernels/policy.h"
#include "stoker/kernels/sequence_ops.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

constexpr double kInt16Tolerance = 1e-3;

class Int16Kernels : public ::testing::Test {
 protected:
  static at::Tensor product(const at::Tensor& a, const at::Tensor& b) {
    const at::Tensor result = at::empty({a.size(0), b.size(1)});
    kernels::cpu::multiply(result, a, b);
    return result;
  }

  static at::Tensor column_major(const at::Tensor& matrix) { return matrix.t().contiguous().t(); }

  /// Calls `check(a · b)` for each order in which the operands can lie in memory, on each instruction set.
  static void with_each_product(const at::Tensor& a, const at::Tensor& b,
                                const std::function<void(const at::Tensor&)>& check) {
    on_each_instruction_set([&] {
      for (const at::Tensor& left : {a, column_major(a)}) {
        for (const at::Tensor& right : {b, column_major(b)}) check(product(left, right));
      }
    });
  }

  /// Expects that each row of the product is within the tolerance of its own norm, however small that is.
  static void expect_accurate_rows(const at::Tensor& a, const at::Tensor& b) {
    const at::Tensor exact = a.to(at::kDouble).mm(b.to(at::kDouble));
    with_each_product(a, b, [&](const at::Tensor& actual) {
      EXPECT_TRUE((actual - exact).norm(2, 1).le(kInt16Tolerance * exact.norm(2, 1)).all().item<bool>());
    });
  }

  /// Expects that an operation and its gradients are accurate, and that it does not simply run in float32.
  static void check(const Operation& operation, const Tensors& inputs) {
    expect_matches_aten(operation, inputs, kInt16Tolerance);
    const at::Tensor rounded = operation(inputs);
    const Scoped in_float32(kernels::Policy{});
    EXPECT_GT(distance(rounded, operation(inputs)), 1e-6);
  }

 private:
  Scoped<kernels::Policy> policy_{kernels::Policy{.int16 = true}};
};

TEST_F(Int16Kernels, ProductsOfAnyShapeAreAccurate) {
  Dice dice(40);
  at::manual_seed(0);
  for (int trial = 0; trial < 8; ++trial) {
    const std::array size{dice(48, 600), dice(48, 700), dice(48, 600)};
    expect_accurate_rows(at::randn({size[0], size[1]}).pow(3), at::randn({size[1], size[2]}));
  }
}

TEST_F(Int16Kernels, OutliersZerosAndTinyValuesCostOtherRowsNothing) {
  at::manual_seed(0);
  const at::Tensor scales = at::tensor({1e30, 1e20, 1e6, 1., 0., 1e-12, 1e-21, 1e-30}, at::kFloat).repeat(8);
  const at::Tensor a = at::randn({64, 301});
  a.select(1, 7).slice(0, 0, 32).mul_(1e4);
  a.slice(1, 256).slice(0, 16, 48).zero_();
  const at::Tensor b = at::randn({301, 70});
  expect_accurate_rows(a * scales.unsqueeze(1), b);
  with_each_product(b.t(), (a * scales.unsqueeze(1)).t(), [&](const at::Tensor& actual) {
    const at::Tensor exact = b.t().to(at::kDouble).mm((a * scales.unsqueeze(1)).t().to(at::kDouble));
    EXPECT_TRUE((actual - exact).norm(2, 0).le(kInt16Tolerance * exact.norm(2, 0)).all().item<bool>());
  });
}

TEST_F(Int16Kernels, ParallelVectorsDoNotOverflow) {
  at::manual_seed(0);
  for (const int64_t nonzero : {1, 2, 3, 256, 512}) {
    const at::Tensor a = at::zeros({50, 512});
    a.slice(1, 0, nonzero).copy_(at::rand({50, 1}) - 0.5);
    expect_accurate_rows(a, a.t().contiguous());
  }
}

TEST_F(Int16Kernels, InfinitiesAndNansReachTheirRowsAndColumnsAsNan) {
  at::manual_seed(0);
  const at::Tensor a = at::randn({53, 300});
  const at::Tensor b = at::randn({300, 67});
  for (int64_t i = 0; const float value : {INFINITY, -INFINITY, NAN}) {
    a[20 * i + 1][149 * i] = value;
    b[149 * i + 1][33 * i] = value;
    ++i;
  }
  a[5].zero_();
  with_each_product(a, b, [&](const at::Tensor& actual) { EXPECT_TRUE(actual.isnan().equal(~a.mm(b).isfinite())); });
}

TEST_F(Int16Kernels, VnniChangesNoBit) {
  on_each_instruction_set([] {
    if (!kernels::has_vnni_instructions()) return;
    const at::Tensor a = at::randn({29, 201});
    const at::Tensor b = at::randn({201, 8});
    const int64_t width = kernels::simd::panel_kernels().width;
    std::vector<int32_t> words(static_cast<size_t>(101 * width));
    std::vector<float> scales(static_cast<size_t>(width));
    const at::Tensor results = at::empty({2, 29, 8});
    for (const int vnni : {0, 1}) {
      const kernels::simd::Int16Kernels& simd = kernels::simd::int16_kernels(vnni == 1);
      simd.quantize({b.data_ptr<float>(), 8, 1}, 201, 8, {words.data(), 0, scales.data()});
      simd.multiply({a.data_ptr<float>(), 201, 1}, 29, 201, {words.data(), 0, scales.data()}, 8,
                    {results[vnni].data_ptr<float>(), 8}, {});
    }
    EXPECT_TRUE(results[0].equal(results[1]));
    EXPECT_LT(distance(results[0], a.mm(b)), kInt16Tolerance);
  });
}

TEST_F(Int16Kernels, LinearLayersGiveARowTheSameBitsInAnyBatch) {
  on_each_instruction_set([] {
    Dice dice(41);
    for (const int64_t rows : {60, 700, 9000}) {
      const std::array size{dice(48, rows < 9000 ? 600 : 90), dice(48, 200)};
      const Tensors t{at::randn({rows, size[0]}), at::randn({size[1], size[0]}), at::randn({size[1]})};
      check([](const Tensors& x) { return kernels::linear(x[0], x[1], x[2]); }, t);
      EXPECT_TRUE(kernels::linear(t[0], t[1], t[2]).slice(0, -1).equal(kernels::linear(t[0].slice(0, -1), t[1], t[2])));
    }
  });
}

TEST_F(Int16Kernels, AFrozenBaseInEachFormat) {
  on_each_instruction_set([] {
    const at::Tensor values = at::randn({333, 571});
    const auto [integers, scales] = kernels::QuantizedMatrix::of(values);
    const std::array weights{kernels::Weight::shared(values.to(at::kBFloat16)),
                             kernels::Weight::shared(values.to(at::kBFloat16)), kernels::Weight::shared(integers)};
    for (const kernels::Weight& weight : weights) weight.set_storage(kernels::StorageFormat::kBf16);
    weights[1].set_packed(kernels::PackedMatrix(weights[1].tensor()));
    weights[2].set_storage(kernels::StorageFormat::kInt8);
    weights[2].set_scales(scales);
    for (const kernels::Weight& weight : weights) {
      check(
          [&](const Tensors& t) {
            if (t[0].dtype() == at::kFloat) return kernels::linear(t[0], {{weight, {}, kernels::LowRank{t[1], t[2]}}});
            return at::linear(t[0], weight.as(at::kDouble) + t[2].mm(t[1]));
          },
          {at::randn({50, 571}), at::randn({4, 571}), at::randn({333, 4}) / 10});
    }
  });
}

TEST_F(Int16Kernels, Convolutions) {
  on_each_instruction_set([] {
    Dice dice(42);
    for (const kernels::Window window : {kernels::Window{1}, {3, 2, 1}, {3, 1, 1}, {3, 1, 0}}) {
      SCOPED_TRACE(fmt::format("size {}, stride {}", window.size, window.stride));
      const std::array channels{dice(64, 300), dice(48, 150)};
      const Tensors inputs{at::randn({dice(2, 6), channels[0], dice(14, 17), dice(14, 17)}).relu(),
                           at::randn({channels[1], channels[0], window.size, window.size}), at::randn({channels[1]})};
      EXPECT_EQ(kernels::cpu::suits_winograd(inputs[0], inputs[1], window), window.size == 3 && window.stride == 1);
      check([&](const Tensors& t) { return kernels::conv2d(t[0], t[1], t[2], window); }, inputs);
    }
  });
}

TEST_F(Int16Kernels, ConvolutionsOnTinyMaps) {
  on_each_instruction_set([] {
    Dice dice(43);
    for (const auto& [side, stride] : {std::array{1, 1}, {2, 1}, {5, 2}}) {
      const kernels::Window window{3, stride, 1};
      const int64_t channels = dice(64, 300);
      const Tensors inputs{at::randn({dice(48, 70), channels, side, side}).relu(),
                           at::randn({dice(64, 300), channels, 3, 3})};
      EXPECT_TRUE(kernels::cpu::has_tiny_maps(inputs[0], inputs[1], window));
      check([&](const Tensors& t) { return kernels::conv2d(t[0], t[1], {}, window); }, inputs);
    }
  });
}

TEST_F(Int16Kernels, Attention) {
  on_each_instruction_set([] {
    const at::Tensor offsets = at::tensor({0, 301, 310, 381}, at::kLong);
    for (const kernels::Attention& attention :
         {kernels::Attention{offsets, 2}, kernels::Attention{offsets, 2, {}, true, 1},
          kernels::Attention{offsets, 2, {}, true, 2, 77}}) {
      check([&](const Tensors& t) { return kernels::self_attention(t[0], {}, attention); },
            {at::randn({381, (2 + 2 * attention.key_heads()) * 50})});
    }
    check([](const Tensors& t) { return kernels::dot_product_attention(t[0], t[1], t[2], {.scale = 0.125}); },
          {at::randn({2, 2, 49, 64}), at::randn({2, 2, 263, 64}), at::randn({2, 2, 263, 64})});
  });
}

TEST_F(Int16Kernels, TheVocabularyLoss) {
  on_each_instruction_set([] {
    const at::Tensor labels = at::randint(1001, {90}, at::kLong).index_put_({1}, kernels::kNoLabel);
    check([&](const Tensors& t) { return kernels::projected_cross_entropy(t[0], {t[1], t[2]}, labels, 0.1).losses; },
          {at::randn({90, 70}), at::randn({1001, 70}) / 4, at::randn({1001})});
  });
}

}  // namespace
}  // namespace stoker::test
