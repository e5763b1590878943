// Whole runs on one simulated GPU. A new model or optimizer is covered without a change here.
#include "stoker/data/loader.h"
#include "stoker/planner/summary.h"
#include "stoker/trainer/builtins.h"
#include "stoker/trainer/setup.h"
#include "tests/gpu/on_gpu.h"

namespace stoker::test {
namespace {

/// Heads that flash attention takes, and no attention dropout, which it would draw itself.
const Words kForFlash{"model={hidden: 32, heads: 2, attention_dropout: 0}"};
const Words kOffloaded{"parallel.offload=optimizer"};

/// A run of each task, and of a user's stock module.
std::vector<SmallModel> one_of_each_task() {
  return {{"images.yaml", {}},
          {"labels.yaml", kForFlash},
          {"multi.yaml", kForFlash},
          {"numbers.yaml", kForFlash},
          {"matches.yaml", kForFlash + Words{"train.micro_batch_size=3"}},
          {"tags.yaml", kForFlash},
          {"bert.yaml", kForFlash + Words{"data.limit.eval=5"}},
          {"pairs.yaml", kForFlash + Words{"data.limit.eval=2", "task.beam=2"}},
          {"chat.yaml", {"data.limit.eval=3"}},
          {"preference.yaml", {"data.limit.eval=3"}},
          {"images.yaml", small_model("exported", 24).settings + Words{"task={type: supervised, loss: cross_entropy}"}},
          {"tokens.yaml", {}}};
}

/// Trains afresh, with a checkpoint of step 0, and returns the update.
at::Tensor train_afresh(const std::string& folder, const SmallModel& model, const Words& overrides) {
  fs::remove_all(folder);
  const Recipe settings = model.recipe(overrides + Words{"checkpoint.keep=all"});
  run(folder, settings, "0 steps");
  run(folder, settings);
  return whole_update(folder);
}

/// Returns what the device is asked for in a run's third step, from loading its batch to updating the weights.
simulated_gpu::Counts count_steady_step(const Recipe& settings) {
  stoker::Setup setup(settings);
  Loader loader(setup.data->for_training(), settings.plan(*setup.data), {.workers = 0}, {0, 3},
                {setup.engine.partition(), setup.engine.device()});
  for (const int64_t step : {0, 1}) setup.engine.train(loader.next(), step, 0.01);
  return simulated_gpu::count([&] { setup.engine.train(loader.next(), 2, 0.01); });
}

class EveryModelOnGpu : public WithGpus, public ::testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(, EveryModelOnGpu, ::testing::ValuesIn(model_names()),
                         [](const auto& name) { return name.param; });

TEST_P(EveryModelOnGpu, HasTheResultOfTheCpuWithAllDropoutOn) {
  const SmallModel model = small_model(GetParam(), 24);
  const Words step{"train={duration: 1 step, eval_every: 1 step, precision: fp64}", "optimizer.momentum=0",
                   "data.limit.eval=3"};
  const at::Tensor expected = train_afresh("cpu", model, step);
  EXPECT_LT(distance(train_afresh("gpu", model, step + kOnGpu), expected), 1e-9);
  expect_same_results("gpu", "cpu", 1e-9);
}

TEST_P(EveryModelOnGpu, HasTheSameResultWithAnOffloadedOptimizer) {
  const SmallModel model = small_model(GetParam(), 24);
  if (GetParam().starts_with("resnet") && GetParam() != "resnet8")
    GTEST_SKIP() << "it is slow, and has the layers of resnet8";
  const Words steps = kOnGpu + Words{"train={duration: 2 steps, eval_every: 2 steps, precision: bf16, ema: 0.5}",
                                     "train.clip_norm=0.2", "data.limit.eval=3"};
  const at::Tensor expected = train_afresh("plain", model, steps);
  EXPECT_LT(distance(train_afresh("offloaded", model, steps + kOffloaded), expected), 1e-2);
  EXPECT_NEAR(metrics("offloaded").back()["loss"].get<double>() / metrics("plain").back()["loss"].get<double>(), 1,
              1e-2);
}

TEST_P(EveryModelOnGpu, NeverBlocksTheHostInASteadyBf16Step) {
  const simulated_gpu::Counts counts = count_steady_step(
      small_model(GetParam(), 24)
          .recipe(kOnGpu + Words{"train={precision: bf16, clip_norm: 1, ema: 0.9, batch_size: 6, micro_batch_size: 4}",
                                 "optimizer=adamw"}));
  EXPECT_GT(counts.calls, 10);
  EXPECT_EQ(counts.synchronizations, 0);
  EXPECT_EQ(counts.pageable_uploads, 0);
}

class EveryOptimizerOnGpu : public WithGpus, public ::testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(, EveryOptimizerOnGpu, ::testing::ValuesIn(builtin_components().names(Optimizer::kKind)),
                         [](const auto& name) { return name.param; });

/// In each precision, the GPU may be as far from the exact update as the CPU is, within a small factor.
TEST_P(EveryOptimizerOnGpu, HasTheResultOfTheCpuOnEveryTaskInEveryPrecision) {
  const Value defaults = builtin_components().find(Optimizer::kKind, GetParam())->write(Selection::kAll);
  Words settings{"optimizer=null", "optimizer=" + GetParam(), "optimizer={lr: 0.01, weight_decay: 0.1}",
                 "train={duration: 2 steps, eval_every: 2 steps, clip_norm: 1}", "schedule=constant"};
  // Adam would blow up the rounding error of a gradient that is truly zero.
  if (defaults.find("eps") != nullptr) settings.emplace_back("optimizer.eps=0.01");
  if (defaults.find("damping") != nullptr) settings.emplace_back("optimizer.damping=1");
  // Rounding could move a layer's change across THOR's threshold, so every layer is refreshed.
  if (defaults.find("refresh_threshold") != nullptr) settings.emplace_back("optimizer.refresh_threshold=0");
  for (const SmallModel& model : one_of_each_task()) {
    SCOPED_TRACE(model.file);
    const Words fp64 = settings + Words{"train.precision=fp64"};
    const at::Tensor exact = train_afresh("cpu", model, fp64);
    EXPECT_LT(distance(train_afresh("gpu", model, fp64 + kOnGpu), exact), 1e-9);
    expect_same_results("gpu", "cpu", 1e-9);
    for (const auto& [precision, most] : {std::pair{"fp32", 1e-3}, {"bf16", 0.25}, {"fp16", 0.1}}) {
      const Words rounded =
          settings + Words{fmt::format("train={{precision: {}, loss_scale: {{type: fixed, scale: 64}}}}", precision),
                           "train.eval_every=never"};
      const double on_cpu = distance(train_afresh("cpu", model, rounded), exact);
      EXPECT_LT(distance(train_afresh("gpu", model, rounded + kOnGpu), exact), std::min(most, 4 * on_cpu + 1e-5))
          << precision;
    }
  }
}

using GpuRuns = WithGpus;

TEST_F(GpuRuns, TakeTheReferenceKernelsAndEveryOptionOfTheLoss) {
  const Words step{"train={duration: 2 steps, eval_every: 2 steps, precision: fp64}"};
  for (const SmallModel& model : std::vector<SmallModel>{
           {"bert.yaml", {"train.kernels=aten", "model.positions=relative", "data.limit.eval=3"}},
           {"pairs.yaml", {"train={kernels: aten, recompute: all}", "data.limit.eval=2"}},
           {"images.yaml", {"task={label_smoothing: 0.1, class_weights: balanced}", "model.norm=group"}},
           {"images.yaml", {"model=dropout_net", "train={recompute: all, ema: 0.5}"}}}) {
    const at::Tensor expected = train_afresh("cpu", model, step);
    EXPECT_LT(distance(train_afresh("gpu", model, step + kOnGpu), expected), 1e-9) << model.settings.front();
    expect_same_results("gpu", "cpu", 1e-9);
  }
}

TEST_F(GpuRuns, ResumeBitForBitAndRecomputeTheSameFlashDropout) {
  const Words settings =
      kOnGpu + Words{"train={precision: bf16, duration: 4 steps}", "optimizer=lamb", "data.limit.eval=2"};
  for (const char* file : {"bert.yaml", "pairs.yaml", "images.yaml"}) {
    fs::remove_all("runs");
    run("runs/whole", recipe(settings, file));
    run("runs/broken", recipe(settings + Words{"train.recompute=all"}, file), "2 steps");
    run("runs/broken", recipe(settings, file));
    EXPECT_TRUE(flatten(saved("runs/broken")).equal(flatten(saved("runs/whole")))) << file;
  }
}

TEST_F(GpuRuns, MoveOnAndOffTheHostAndResumeBitForBitThere) {
  for (const std::string optimizer : {"adamw", "lamb", "muon"}) {
    SCOPED_TRACE(optimizer);
    fs::remove_all("runs");
    const Words settings{"optimizer=null", fmt::format("optimizer={{type: {}, lr: 0.01, eps: 1e-4}}", optimizer),
                         "train={precision: fp64, duration: 6 steps, clip_norm: 0.2, ema: 0.5}", "data.limit.eval=2"};
    const auto train = [&](const char* folder, const Words& more, const char* stop_at = "") {
      run(folder, recipe(settings + more, "chat.yaml"), stop_at);
    };
    train("runs/cpu", {});
    train("runs/moved", kOnGpu, "2 steps");
    train("runs/moved", kOnGpu + kOffloaded, "4 steps");
    train("runs/moved", kOffloaded);
    EXPECT_LT(distance(flatten(saved("runs/moved")), flatten(saved("runs/cpu"))), 1e-9);

    const Words bf16 = kOnGpu + kOffloaded + Words{"train.precision=bf16"};
    train("runs/whole", bf16);
    train("runs/broken", bf16, "3 steps");
    train("runs/broken", bf16);
    expect_identical_runs("runs/broken", "runs/whole");
  }
  EXPECT_THAT([] { run("thor", kOnGpu + kOffloaded + Words{"optimizer=thor"}); },
              is_refused("do not work with parallel.offload"));
  const Words huge{"model={layers: 100, hidden: 16384, feed_forward: 65536}"};
  EXPECT_THAT([&] { run("huge", recipe(kOnGpu + kOffloaded + huge, "chat.yaml")); },
              is_refused("out of memory", "the offloaded weights"));
}

TEST_F(GpuRuns, KeepAThirdOfTheirStateOnTheGpuWhenOffloadedAndCopyDuringTheBackwardPass) {
  const Words settings = kOnGpu + Words{"model={layers: 4, hidden: 128, feed_forward: 344}", "optimizer=adamw",
                                        "train={precision: bf16, duration: 1 step, eval_every: never}",
                                        "loader.workers=0", "parallel.bucket_size=100 kB"};
  const auto held = [&](const char* folder, const Words& more) {
    run(folder, recipe(settings + more, "chat.yaml"));
    return metrics(folder).back()["held_memory_bytes"].get<double>();
  };
  const double offloaded = held("offloaded", kOffloaded);
  EXPECT_NEAR(offloaded / held("plain", {}), 0.34, 0.02);
  const Summary summary = summarize(recipe(settings + kOffloaded, "chat.yaml"));
  EXPECT_NEAR(static_cast<double>(summary.memory.weights + summary.memory.gradients) / offloaded, 1, 0.02);
  EXPECT_NEAR(summary.offloaded_bytes, 16 * summary.parameters, 1e4);

  const simulated_gpu::Counts counts = count_steady_step(recipe(settings + kOffloaded, "chat.yaml"));
  EXPECT_EQ(counts.synchronizations, 1);
  EXPECT_EQ(counts.pageable_uploads, 0);
  EXPECT_EQ(counts.calls_by_name.count("_fused_adamw_"), 0);

  // The simulated device copies at once, so the host has the last layer's gradient before the first layer's is
  // computed.
  stoker::Setup setup(recipe(settings + kOffloaded, "chat.yaml"));
  const ParameterStore& store = setup.engine.parameters();
  EXPECT_TRUE(store.entries().back().tensor.cpu().eq(1).all().item<bool>()) << "the final norm has no initial values";
  double arrived = 0;
  store.entries().front().tensor.register_hook([&](const at::Tensor& /*gradient*/) {
    arrived = store.optimizer_gradients(store.buckets().back()).norm().item<double>();
  });
  setup.engine.train(setup.data->for_training()->load(BatchPlan{4, 4}.slots(0)), 0, 0);
  EXPECT_GT(arrived, 0);
}

TEST_F(GpuRuns, WithFlashAttentionNeverBlockTheHostAndAreTimedByEvents) {
  for (const SmallModel& model : one_of_each_task()) {
    if (model.file == "tokens.yaml") continue;  // A user's module does as it likes.
    for (const char* optimizer : {"optimizer=lamb", "optimizer=muon", "optimizer=sgd"}) {
      const simulated_gpu::Counts counts =
          count_steady_step(model.recipe(kOnGpu + Words{"train.precision=bf16", optimizer}));
      EXPECT_EQ(counts.synchronizations + counts.pageable_uploads, 0) << model.file << " with " << optimizer;
    }
  }
  stoker::Setup setup(recipe(kOnGpu));
  const BatchScores scores = setup.engine.train(setup.data->for_training()->load(BatchPlan{16, 16}.slots(0)), 0, 0);
  EXPECT_EQ(simulated_gpu::count([&] { EXPECT_GT(scores.timer.read().backward, 0); }).synchronizations, 1);
}

TEST_F(GpuRuns, UploadTheLayoutOnceAndMultiplyByOneViewOfQkv) {
  const auto count_with = [](int layers, const char* precision) {
    return count_steady_step(
        recipe(kOnGpu + Words{fmt::format("model={{layers: {}, dropout: 0}}", layers), precision}, "bert.yaml"));
  };
  for (const char* precision : {"train.precision=bf16", "train.precision=fp32"})
    EXPECT_EQ(count_with(5, precision).pinned_uploads, count_with(2, precision).pinned_uploads);
  auto two = count_with(2, "train.precision=bf16").calls_by_name;
  auto five = count_with(5, "train.precision=bf16").calls_by_name;
  EXPECT_EQ(five["_flash_attention_forward"], 5);
  // A layer has four linear products, and joins only the gradients of its queries, keys and values.
  EXPECT_EQ(five["addmm"] - two["addmm"], 3 * 4);
  EXPECT_EQ(five["mm"] - two["mm"], 3 * 8);
  EXPECT_EQ(five["cat"] + five["stack"] - two["cat"] - two["stack"], 3);
}

TEST_F(GpuRuns, HaveNoFillerTokens) {
  const Recipe settings = recipe({}, "bert.yaml");
  stoker::Setup setup(settings);
  const Batch batch = setup.data->for_training()->load(BatchPlan{16, 16}.slots(0)).slice(0, 15);
  const auto tokens = batch["lengths"].sum().item<int64_t>();
  EXPECT_GT(setup.task->inputs(batch).front().numel(), tokens);
  EXPECT_EQ(setup.task->inputs(batch.to(at::device(gpu()))).front().numel(), tokens);
}

TEST_F(GpuRuns, UpdateAnyNumberOfTensorsInTheSameNumberOfCalls) {
  for (const std::string optimizer : {"adamw", "lamb", "sgd"}) {
    const auto calls_with = [&](int layers) {
      stoker::Setup setup(
          recipe(kOnGpu + Words{fmt::format("model.layers={}", layers), "optimizer=" + optimizer,
                                "optimizer={weight_decay: 0.1, groups: [{match: '*.bias', weight_decay: 0}]}"},
                 "bert.yaml"));
      setup.engine.optimizer().update(0.01, 1);
      return simulated_gpu::count([&] { setup.engine.optimizer().update(0.01, 2); }).calls;
    };
    EXPECT_EQ(calls_with(9), calls_with(1)) << optimizer;
    EXPECT_THAT(calls_with(1), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(40))) << optimizer;
  }
}

TEST_F(GpuRuns, PredictAsTheCpuDoes) {
  write("lines.txt", "w1 w2 w3\nw7 w8\n");
  for (const char* file : {"labels.yaml", "pairs.yaml", "chat.yaml"}) {
    fs::remove_all("run");
    run("run", recipe({"train={duration: 2 steps, eval_every: never}"}, file));
    const auto predict = [](const char* device) {
      const Result result = toy_stoker({"predict", "run", "lines.txt", "--device", device});
      EXPECT_EQ(result.status, 0) << result.errors;
      return result.output;
    };
    EXPECT_EQ(predict("cuda:1"), predict("cpu"));
  }
  EXPECT_THAT(toy_stoker({"predict", "run", "lines.txt", "--device", "cuda:9"}).errors, mentions("--device is cuda:9"));
}

TEST_F(GpuRuns, TakeTheMemoryThatTheSummaryExpects) {
  const Words text{"data.max_length=64", "model={hidden: 64, feed_forward: 256}"};
  for (const SmallModel& model : std::vector<SmallModel>{
           {"images.yaml", {"model=resnet8", "train.batch_size=48"}},
           {"images.yaml", {"model={type: resnet8, norm: group}", "train={batch_size: 48, precision: bf16}"}},
           {"images.yaml",
            {"model={type: vit, layers: 2, hidden: 32, heads: 2, patch_size: 2}", "train.precision=bf16"}},
           {"bert.yaml", text},
           {"bert.yaml", text + Words{"train.precision=bf16", "model.vocab_size=5000", "optimizer=lamb"}},
           {"pairs.yaml", {"train={precision: bf16, batch_size: 400 tokens, recompute: all}"}}}) {
    const Recipe settings =
        model.recipe(kOnGpu + Words{"train={duration: 1 epoch, eval_every: never}", "loader.workers=0"});
    const Summary summary = summarize(settings);
    EXPECT_TRUE(summary.is_dry_run) << fmt::format("{}", model.settings);
    fs::remove_all("run");
    run("run", settings);
    EXPECT_NEAR(static_cast<double>(summary.memory.total()) / metrics("run").back()["peak_memory_bytes"].get<double>(),
                1, 0.1)
        << fmt::format("{}", model.settings);
  }
}

TEST_F(GpuRuns, ChooseAMicroBatchThatLeavesHeadroom) {
  const Words settings =
      kOnGpu + Words{"model={type: resnet8, norm: group}", "train={batch_size: 48, duration: 1 step}"};
  run("roomy", settings);
  const auto needed = metrics("roomy").front()["peak_memory_bytes"].get<int64_t>();
  simulated_gpu::set_memory_bytes(needed);
  run("tight", settings + Words{"train.micro_batch_size=auto"});
  simulated_gpu::set_memory_bytes(int64_t{8} << 30);
  EXPECT_LT(metrics("tight").front()["peak_memory_bytes"], needed / 8 * 7);
  EXPECT_GT(metrics("tight").front()["micro_batch_size"], 30);
  EXPECT_LT(distance(flatten(saved("tight")), flatten(saved("roomy"))), 1e-5);
}

}  // namespace
}  // namespace stoker::test
