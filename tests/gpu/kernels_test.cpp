// The GPU's kernels, on the simulated device, against the reference in float64 on the CPU.
#include "stoker/kernels/checks.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/matrices.h"
#include "stoker/runtime/allocator.h"
#include "tests/gpu/on_gpu.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

class GpuKernels : public WithGpus {
 protected:
  GpuKernels() { use_device(gpu()); }

  /// Compares the result and every gradient in float32, and with the inputs numbered in `activations` as bfloat16.
  /// `roundings` is how often a value is stored as bfloat16 on its way through. Returns what the bfloat16 call asked of
  /// the device.
  static simulated_gpu::Counts check(const Operation& operation, const Tensors& inputs,
                                     const std::vector<size_t>& activations, int roundings = 2) {
    const auto leaves = [&](at::Device device, at::ScalarType type, at::ScalarType activation_type) {
      Tensors all = inputs;
      for (size_t i = 0; i < all.size(); ++i) {
        if (!all[i].defined()) continue;
        const at::ScalarType own = std::ranges::count(activations, i) > 0 ? activation_type : type;
        all[i] = all[i].to(at::kBFloat16).to(device, own, false, /*copy=*/true).requires_grad_();
      }
      return all;
    };
    const Tensors exact = leaves(at::kCPU, at::kDouble, at::kDouble);
    const at::Tensor expected = operation(exact);
    const at::Tensor upstream = at::randn(expected.sizes()).to(at::kBFloat16);
    expected.backward(upstream.to(at::kDouble));

    simulated_gpu::Counts counts;
    for (const auto& [type, tolerance] : {std::pair{at::kFloat, 2e-5}, {at::kBFloat16, roundings * 0x1p-8}}) {
      SCOPED_TRACE(c10::toString(type));
      const Tensors own = leaves(gpu(), at::kFloat, type);
      at::Tensor actual;
      counts = simulated_gpu::count([&] {
        actual = operation(own);
        actual.backward(upload(upstream.to(actual.dtype()), gpu()));
      });
      EXPECT_EQ(counts.synchronizations + counts.pageable_uploads, 0);
      EXPECT_LT(distance(actual.cpu(), expected), tolerance);
      for (size_t i = 0; i < own.size(); ++i) {
        if (own[i].defined()) EXPECT_LT(distance(own[i].grad().cpu(), exact[i].grad()), tolerance) << "input " << i;
      }
    }
    return counts;
  }

  static kernels::Dropout dropout(double rate, int64_t rows) {
    return {rate, at::randint(int64_t{1} << 32, {rows}, at::kLong)};
  }
};

TEST_F(GpuKernels, TheSimulatorRefusesMixedDevicesAndCountsWhatBlocksTheHost) {
  const at::Tensor x = at::ones({3}, gpu());
  EXPECT_THAT([&] { return x + at::ones({3}); }, ::testing::ThrowsMessage<c10::Error>(HasSubstr("same device")));
  EXPECT_THAT([&] { return at::cat({x, at::ones({3})}); }, ::testing::Throws<c10::Error>());
  EXPECT_TRUE((x + at::ones({})).cpu().equal(at::full({3}, 2.0F)));
  for (const auto& waits :
       std::vector<std::function<void()>>{[&] { x.sum().item(); }, [&] { x.cpu(); }, [&] { x.nonzero(); },
                                          [&] { x.index({x > 0}); }, [&] { at::ones({3}).pin_memory().to(gpu()); }})
    EXPECT_EQ(simulated_gpu::count(waits).synchronizations, 1);
  EXPECT_EQ(simulated_gpu::count([&] { at::ones({3}).to(gpu(), /*non_blocking=*/true); }).pageable_uploads, 1);
  EXPECT_EQ(simulated_gpu::count([&] { upload(at::ones({3}), gpu()); }).pinned_uploads, 1);
  EXPECT_EQ(simulated_gpu::count([&] { x.view({3, 1}).t().mul(2); }).calls, 1);
}

TEST_F(GpuKernels, LinearsSideBySide) {
  Dice dice(21);
  for (const auto activation : {kernels::Activation::kNone, kernels::Activation::kGelu, kernels::Activation::kRelu}) {
    const std::array size{dice(8, 50), dice(1, 40), dice(8, 40)};
    const auto bias = [&](int64_t out) {
      return activation == kernels::Activation::kRelu ? at::Tensor() : at::randn({out});
    };
    check([&](const Tensors& t) { return kernels::linear(t[0], {{t[1], t[2]}, {t[3], t[4]}}, activation); },
          {at::randn({3, dice(2, 9), size[0]}), at::randn({size[1], size[0]}) / 3, bias(size[1]),
           at::randn({size[2], size[0]}) / 3, bias(size[2])},
          {0});
  }
}

TEST_F(GpuKernels, DropoutHasTheMasksOfTheCpu) {
  for (const double rate : {0.1, 0.5, 0.97}) {
    const kernels::Dropout masks = dropout(rate, 301);
    const at::Tensor ones = at::ones({301, 517});
    EXPECT_TRUE(kernels::dropout(ones.to(gpu()), masks).cpu().eq(0).equal(kernels::dropout(ones, masks).eq(0)));
    check([&](const Tensors& t) { return kernels::dropout(t[0], masks); }, {at::randn({301, 7})}, {0});
  }
}

TEST_F(GpuKernels, NormsKeepHalfPrecisionActivationsOutOfFloat32) {
  const kernels::Dropout masks = dropout(0.2, 37);
  check([&](const Tensors& t) { return kernels::layer_norm(t[0], {t[1], t[2], t[3]}, 1e-12, masks); },
        {at::randn({37, 50}), at::randn({50}), at::randn({50}), at::randn({37, 50})}, {0, 3});

  for (const int64_t columns : {3, 328}) {
    const Tensors rows{at::randn({37, columns}) + 2, at::randn({columns}), at::randn({columns})};
    check([&](const Tensors& t) { return kernels::layer_norm(t[0], {t[1], t[2]}, 1e-5); }, rows, {0}, 1);
  }
  check([&](const Tensors& t) { return kernels::layer_norm(t[0], {t[1], t[2]}, 1e-5, masks); },
        {at::randn({37, 48}), at::randn({48}), at::randn({48})}, {0});

  const auto images = [] { return at::randn({5, 6, 7, 3}).contiguous(at::MemoryFormat::ChannelsLast); };
  const Tensors inputs{images() + 1, at::randn({6}), at::randn({6}), images()};
  const auto running = [](const Tensors& t) {
    return kernels::RunningStatistics{at::zeros_like(t[1]), at::ones_like(t[1])};
  };
  check([&](const Tensors& t) { return kernels::group_norm(t[0], 2, {t[1], t[2], t[3]}); }, inputs, {0, 3}, 3);
  check([&](const Tensors& t) { return kernels::batch_norm(t[0], running(t), true, {t[1], t[2], t[3]}); }, inputs,
        {0, 3});
  check([&](const Tensors& t) { return kernels::sync_batch_norm(t[0], running(t), {{}, 5}, {t[1], t[2], t[3]}); },
        inputs, {0, 3});

  const at::Tensor x = at::randn({256, 64, 4, 4}).contiguous(at::MemoryFormat::ChannelsLast).to(gpu(), at::kBFloat16);
  const kernels::NormEpilogue epilogue{at::ones({64}, gpu()), at::zeros({64}, gpu())};
  const auto copies_made_by = [&](const std::function<void()>& norm) {
    reset_peak_memory(gpu());
    norm();
    return (memory_use(gpu()).peak - memory_use(gpu()).live) / static_cast<int64_t>(x.nbytes());
  };
  EXPECT_EQ(copies_made_by([&] { kernels::layer_norm(x.permute({0, 2, 3, 1}).view({-1, 64}), epilogue, 1e-5); }), 1);
  EXPECT_EQ(copies_made_by([&] { kernels::group_norm(x, 2, epilogue); }), 2);
  EXPECT_EQ(copies_made_by([&] { kernels::sync_batch_norm(x, running({x, epilogue.weight}), {{}, 256}, epilogue); }),
            1);
}

TEST_F(GpuKernels, AttentionIsFlashWhereItCanBeAndPaddedElsewhere) {
  Dice dice(22);
  for (int trial = 0; trial < 16; ++trial) {
    const bool suits_flash = trial < 6;
    const at::Tensor lengths =
        trial % 4 == 1 ? at::full({3}, 9, at::kLong) : at::tensor({dice(2, 70), int64_t{1}, dice(2, 40)});
    const at::Tensor offsets = at::constant_pad_nd(lengths.cumsum(0), {1, 0});
    const auto rows = offsets[-1].item<int64_t>();
    const kernels::Attention attention{offsets, dice(1, 3), dropout(trial < 10 ? 0 : 0.2, rows), trial % 3 == 0};
    const int64_t size = 8 * dice(1, 3) + (suits_flash ? 0 : 3);
    const int64_t hidden = attention.heads * size;
    simulated_gpu::Counts counts;
    if (trial % 3 == 2) {
      const at::Tensor keys = at::tensor({int64_t{0}, dice(2, 30), dice(1, 5), dice(1, 50)}).cumsum(0);
      counts = check([&](const Tensors& t) { return kernels::cross_attention(t[0], t[1], keys, attention); },
                     {at::randn({rows, hidden}), at::randn({keys[-1].item<int64_t>(), 2 * hidden})}, {0, 1}, 3);
    } else {
      counts =
          check([&](const Tensors& t) { return kernels::self_attention(t[0], t[1], attention); },
                {at::randn({rows, 3 * hidden}), !suits_flash && trial % 2 == 0 ? at::randn({7, size}) : at::Tensor()},
                {0}, 3);
    }
    EXPECT_EQ(counts.calls_by_name["_flash_attention_backward"], suits_flash ? 1 : 0);
  }
}

TEST_F(GpuKernels, GroupedQueriesAndWindowsTakeFlashAttention) {
  for (const int64_t window : {5, 99}) {
    const kernels::Attention attention{at::tensor({0, 30, 31, 50}, at::kLong), 6, {}, true, 2, window};
    auto counts = check([&](const Tensors& t) { return kernels::self_attention(t[0], {}, attention); },
                        {at::randn({50, int64_t{10} * 8})}, {0}, 3);
    EXPECT_EQ(counts.calls_by_name["_flash_attention_backward"], 1);
  }
}

TEST_F(GpuKernels, ADecodersOperationsAreOneLaunchInEachPass) {
  for (const int64_t size : {6, 16, 80}) {
    const at::Tensor angles = at::randn({37, size});
    const auto rotate = [&](const Tensors& t) {
      return kernels::rotate(t[0], move_to(angles, kernels::parameters_for(t[0])), 3);
    };
    EXPECT_EQ(check(rotate, {at::randn({37, 4 * size})}, {0}, 1).calls, 2);
    EXPECT_EQ(check([](const Tensors& t) { return kernels::swiglu(t[0]); }, {at::randn({37, 10 * size})}, {0}, 1).calls,
              2);
    check([](const Tensors& t) { return kernels::rms_norm(t[0], t[1], 1e-6); },
          {at::randn({137, size}), at::randn({size})}, {0}, 1);
  }
}

TEST_F(GpuKernels, BatchNormFusesItsResidualAndReluAndKeepsItsRunningStatistics) {
  Dice dice(24);
  for (int trial = 0; trial < 16; ++trial) {
    const bool from_batch = trial % 2 == 0;
    const auto activation = trial / 2 % 2 == 0 ? kernels::Activation::kRelu : kernels::Activation::kNone;
    const std::vector size{dice(2, 9), trial < 8 ? dice(1, 20) : 8 * dice(1, 40), dice(3, 12), dice(3, 12)};
    const auto images = [&] {
      return at::randn(size).contiguous(trial % 3 == 0 ? at::MemoryFormat::Contiguous : at::MemoryFormat::ChannelsLast);
    };
    const at::Tensor start = at::rand({2, size[1]}) + 0.5;
    Tensors statistics;
    check(
        [&](const Tensors& t) {
          const at::Tensor& own = statistics.emplace_back(move_to(start, t[1].options()).clone());
          return kernels::batch_norm(t[0], {own[0], own[1]}, from_batch, {t[1], t[2], t[3], activation});
        },
        {images() + 3, at::randn({size[1]}), at::randn({size[1]}), trial / 4 % 2 == 0 ? images() : at::Tensor()},
        {0, 3});
    EXPECT_LT(distance(statistics.back().cpu(), statistics.front()), 1e-6);
  }
}

TEST_F(GpuKernels, BatchNormKeepsASmallVarianceNextToALargeMean) {
  const at::Tensor x = at::randn({64, 4, 8, 8}) + 3000;
  const auto normalized = [](const at::Tensor& images) {
    const at::Tensor ones = at::ones({4}, images.options());
    return kernels::batch_norm(images, {ones.clone(), ones.clone()}, true, {ones, ones}).cpu();
  };
  EXPECT_LT(distance(normalized(x.to(gpu())), normalized(x.to(at::kDouble))), 1e-3);
}

/// With even attention and a table of ones, the output is the sum of the probabilities.
TEST_F(GpuKernels, RelativePositionsSumTheirProbabilitiesInFloat32) {
  const at::Tensor qkv = at::zeros({512, 24}, at::device(gpu()).dtype(at::kBFloat16));
  const at::Tensor y =
      kernels::self_attention(qkv, at::ones({5, 8}, gpu()), {kernels::SequenceLayout::uniform(1, 512)});
  EXPECT_TRUE(y.cpu().eq(1).all().item<bool>());
}

TEST_F(GpuKernels, FlashDropoutRepeatsForOneKeyAndDiffersBetweenTensorRanks) {
  const at::Tensor qkv = at::randn({40, 48}).to(gpu(), at::kBFloat16);
  const kernels::Dropout masks = dropout(0.3, 40);
  const auto attend = [&](int64_t first_head) {
    return kernels::self_attention(qkv, {}, {kernels::SequenceLayout::uniform(2, 20), 2, masks.from_head(first_head)})
        .cpu();
  };
  const at::Generator generator = at::globalContext().defaultGenerator(gpu());
  const at::Tensor state = generator.get_state();
  const at::Tensor first = attend(0);
  EXPECT_TRUE(generator.get_state().equal(state));
  at::manual_seed(99);
  EXPECT_TRUE(attend(0).equal(first));
  EXPECT_GT(distance(attend(2), first), 0.1);
}

TEST_F(GpuKernels, TheVocabularyLossHoldsOneChunkOfLogits) {
  Dice dice(23);
  for (int trial = 0; trial < 6; ++trial) {
    const std::array size{dice(9, 40), dice(4, 30), dice(5, 300)};
    const at::Tensor labels = at::randint(size[2], {size[0]}, at::kLong).index_put_({1}, kernels::kNoLabel);
    const at::Tensor shares = at::rand({size[0]});
    const auto loss = [&](const Tensors& t) {
      const double smoothing = trial % 2 * 0.1;
      if (t[0].is_cpu()) return kernels::projected_cross_entropy(t[0], {t[1], t[2]}, labels, smoothing);
      return kernels::gpu::chunked_cross_entropy(t[0], {t[1], t[2]}, upload(labels, gpu()), smoothing,
                                                 kernels::Division::none(size[2]), (trial < 2 ? 99 : 4) * size[2]);
    };
    const Tensors inputs{at::randn({size[0], size[1]}), at::randn({size[2], size[1]}) / 3, at::randn({size[2]})};
    check([&](const Tensors& t) { return (loss(t).losses * upload(shares, t[0].device())).sum(); }, inputs, {0}, 3);

    labels.slice(0, 4).copy_(at::linear(inputs[0], inputs[1], inputs[2]).argmax(1).slice(0, 4));
    const auto actual = loss({inputs[0].to(gpu()), inputs[1].to(gpu()), inputs[2].to(gpu())});
    EXPECT_TRUE(actual.ranks.cpu().lt(1).equal(loss(inputs).ranks.lt(1)));
    EXPECT_LT(distance(actual.plain_losses.cpu(), loss(inputs).plain_losses), 1e-5);
  }

  const at::Tensor x = at::randn({1000, 4}).to(gpu()).requires_grad_();
  const at::Tensor weight = at::randn({2000, 4}).to(gpu()).requires_grad_();
  reset_peak_memory(gpu());
  kernels::gpu::chunked_cross_entropy(x, {weight}, at::zeros({1000}, x.options().dtype(at::kLong)), 0,
                                      kernels::Division::none(2000), int64_t{50} * 2000)
      .losses.sum()
      .backward();
  EXPECT_LT(memory_use(gpu()).peak, 1000 * 2000 * 4 / 5);
}

TEST_F(GpuKernels, OptimizersUpdateAllTensorsAsTheReferenceDoes) {
  const auto compare = [&](const std::function<void(const std::array<Tensors, 5>&)>& step) {
    std::array<Tensors, 5> exact;
    std::array<Tensors, 5> own;
    for (size_t kind = 0; kind < 5; ++kind) {
      for (const int64_t size : {16, 4096, 48}) {
        exact.at(kind).push_back(at::rand({size}).to(at::kDouble));
        own.at(kind).push_back(exact.at(kind).back().to(gpu(), at::kFloat));
      }
    }
    step(exact);
    step(own);
    for (size_t kind = 0; kind < 5; ++kind)
      EXPECT_LT(distance(at::cat(own.at(kind)).cpu(), at::cat(exact.at(kind))), 1e-6);
  };
  for (const bool flag : {false, true}) {
    compare([&](const auto& t) { kernels::sgd_update(t[0], t[1], t[2], {0.3, 0.1, 0.9, flag}); });
    compare([&](const auto& t) { kernels::sgd_update(t[0], t[1], {}, {0.3, flag ? 0.1 : 0}); });
    for (const kernels::AdamRule& rule : {kernels::AdamRule{0.3, 0.1, flag, 0.5, 0.75, 0.01},
                                          kernels::AdamRule{0.3, 0.1, flag, 0.5, 0.75, 0.01, 0.75, 0.4375, 2}}) {
      compare([&](const auto& t) { kernels::adam_update({t[0], t[1], t[2], t[3]}, rule); });
      compare([&](const auto& t) { kernels::adam_direction({t[0], t[1], t[2], t[3]}, rule, t[4]); });
    }
  }
  const at::Tensor matrix = at::randn({24, 17}, at::kDouble);
  EXPECT_LT(distance(kernels::orthogonalize(matrix.to(gpu())).cpu(), kernels::orthogonalize(matrix)), 1e-12);
}

}  // namespace
}  // namespace stoker::test
