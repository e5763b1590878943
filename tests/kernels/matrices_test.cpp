#include "stoker/kernels/matrices.h"

#include "stoker/kernels/cpu/onednn.h"
#include "stoker/runtime/threads.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

TEST(Kernels, BlockDiagonalProducts) {
  on_each_instruction_set([] {
    Dice dice(21);
    for (int trial = 0; trial < 10; ++trial) {
      const int64_t groups = dice(1, 3);
      const at::Tensor x = at::randn({groups, dice(1, 600), dice(1, 200)});
      const auto blocks = [&](int64_t axis) {
        const int64_t size = dice(1, 130);
        return at::randn({groups, ceil_div(x.size(axis), size), size, size});
      };
      const Tensors factors{blocks(1), blocks(2)};
      std::vector<Tensors> results;
      for (const at::ScalarType type : {at::kFloat, at::kDouble}) {
        const at::Tensor sums = factors[1].to(type, false, /*copy=*/true);
        kernels::add_gram_blocks(sums, trial % 2 == 0 ? x.to(type) : x.to(type).mT().contiguous().mT());
        const at::Tensor product = x.to(type, false, /*copy=*/true);
        kernels::multiply_by_blocks(trial % 3 == 0 ? at::Tensor() : factors[0].to(type), product, factors[1].to(type));
        results.push_back({sums.tril(), product});
      }
      for (const size_t i : {0, 1}) EXPECT_LT(distance(results[0][i], results[1][i]), 2e-6);
    }
  });
}

// The layers take this way only with AVX-512.
TEST(Kernels, ProductsInOneDnn) {
  Dice dice(24);
  at::manual_seed(0);
  for (int trial = 0; trial < 10; ++trial) {
    const auto matrix = [&](int64_t rows, int64_t columns) {
      return dice.flip() ? at::randn({rows, columns}) : at::randn({columns, rows}).t();
    };
    const at::Tensor a = matrix(dice(1, 70), dice(1, 70));
    const at::Tensor b = matrix(a.size(1), dice(1, 70));
    const at::Tensor bias = at::randn({b.size(1)});
    const at::Tensor sum = at::empty({a.size(0), b.size(1)});
    kernels::cpu::onednn::matmul(sum, a, b, bias, /*accumulate=*/false);
    kernels::cpu::onednn::matmul(sum, a, b, {}, /*accumulate=*/true);
    EXPECT_LT(distance(sum, 2 * a.to(at::kDouble).mm(b.to(at::kDouble)) + bias), 2e-6);
  }
}

TEST(Kernels, PatchesAreUnfoldedInPartsToTheSameSums) {
  at::manual_seed(0);
  const at::Tensor images = at::randn({9, 8, 40, 41}).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor sums = at::zeros({1, 1, 72, 72});
  kernels::add_patch_gram_blocks(sums, images, {.size = 3, .padding = 1});
  const at::Tensor patches = at::im2col(images.to(at::kDouble), {3, 3}, {1, 1}, {1, 1}, {1, 1}).mT().flatten(0, 1);
  EXPECT_LT(distance(sums[0][0].tril(), patches.t().mm(patches).tril()), 2e-6);
}

}  // namespace
}  // namespace stoker::test
