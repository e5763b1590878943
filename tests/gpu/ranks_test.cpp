// Runs on several simulated GPUs, against one process on the CPU.
#include "tests/gpu/on_gpu.h"

namespace stoker::test {
namespace {

struct GpuLayout {
  std::string name;
  SmallModel model;
  std::string parallel;
};

void PrintTo(const GpuLayout& one, std::ostream* out) { *out << one.name; }  // NOLINT(readability-identifier-naming)

std::vector<GpuLayout> gpu_layouts() {
  // Dropout is on, and the heads, the features, the vocabulary and the batch divide unevenly.
  const SmallModel bert{"bert.yaml",
                        {"model={hidden: 40, heads: 5, feed_forward: 47, vocab_size: 211}",
                         "train={batch_size: 11, micro_batch_size: 3}", "optimizer={type: lamb, eps: 1e-4}"}};
  const SmallModel pairs{"pairs.yaml", {"train.micro_batch_size=3", "task.beam=2"}};
  // The last rank of three has no samples.
  const SmallModel images{"images.yaml", {"model.norm=sync_batch", "train.batch_size=2"}};
  return {
      {"Replicated", images, "{data: 3, bucket_size: 1 kB}"},
      {"Zero1",
       {"tokens.yaml", {"data.lengths=[2, 3, 20, 30, 0]", "optimizer={type: muon, eps: 1e-4}"}},
       "{data: 3, zero: 1, bucket_size: 1 B}"},
      {"Zero2", bert, "{data: 3, zero: 2, bucket_size: 1 kB}"},
      {"Zero3",
       {"pairs.yaml", pairs.settings + Words{"optimizer={type: thor, damping: 1, eps: 0.01}"}},
       "{data: 2, zero: 3}"},
      {"Tensor", bert, "{tensor: 3}"},
      {"Sequence", bert, "{sequence: 2, tensor: 2, zero: 2}"},
      {"OffloadWithZero1AndATiedTable", bert, "{data: 2, pipeline: 2, zero: 1, offload: optimizer, bucket_size: 1 kB}"},
      {"OffloadWithZero2", bert, "{sequence: 3, zero: 2, offload: optimizer, bucket_size: 1 kB}"},
      {"OffloadWithZero3", pairs, "{data: 2, tensor: 2, zero: 3, offload: optimizer}"},
      {"Pipeline", pairs, "{pipeline: 3, schedule: gpipe}"},
      {"Interleaved", bert, "{pipeline: 2, schedule: interleaved}"},
      {"AllThree", pairs, "{data: 2, tensor: 2, pipeline: 2, zero: 3}"}};
}

class EveryLayoutOnGpus : public WithGpus, public ::testing::WithParamInterface<GpuLayout> {};

INSTANTIATE_TEST_SUITE_P(, EveryLayoutOnGpus, ::testing::ValuesIn(gpu_layouts()),
                         [](const auto& one) { return one.param.name; });

TEST_P(EveryLayoutOnGpus, HasTheResultOfOneProcessOnTheCpu) {
  const auto& [name, model, parallel] = GetParam();
  Words common{"train={duration: 3 steps, eval_every: 3 steps, precision: fp64, clip_norm: 0.2}",
               "checkpoint={every: 3 steps, keep: all}", "hooks=[keep_first_step]"};
  if (model.file != "tokens.yaml") common.emplace_back("data.limit.eval=3");
  run("one", model.recipe(common), "0 steps");
  run("one", model.recipe(common));
  launch("many", model.settings + common + kOnGpu + Words{"parallel=" + parallel}, model.file);
  expect_same_training("many", "one", 3, 1e-9);
}

using GpuRanks = WithGpus;

TEST_F(GpuRanks, SumHalfPrecisionInFloat32AsTheCpuDoes) {
  const Words step{"train={duration: 1 step, precision: fp64, eval_every: never}", "model=lenet", "optimizer.lr=1"};
  run("start", step, "0 steps");
  run("exact", step);
  const auto error_of = [&](const Words& settings) {
    fs::remove_all("run");
    launch("run", step + settings);
    return distance(weights("run", 1) - weights("start", 0), weights("exact", 1) - weights("start", 0));
  };
  for (const char* zero : {"parallel.zero=0", "parallel.zero=2"}) {
    const Words wire{"parallel={data: 8, wire: bf16}", zero};
    // Sums that are rounded after each of the seven additions have about twice the error.
    EXPECT_NEAR(error_of(wire + kOnGpu) / error_of(wire), 1, 0.25) << zero;
  }
}

TEST_F(GpuRanks, RoundInBf16AndResumeBitForBit) {
  const Words bf16{"model={hidden: 48, heads: 3, attention_dropout: 0}",
                   "train={precision: bf16, duration: 2 steps, eval_every: never}", "checkpoint.keep=all"};
  run("one", recipe(bf16, "bert.yaml"), "0 steps");
  run("one", recipe(bf16, "bert.yaml"));
  const Words split = bf16 + kOnGpu + Words{"parallel={tensor: 3, pipeline: 2}", "train.micro_batch_size=auto"};
  launch("many", split, "bert.yaml");
  EXPECT_LT(distance(weights("many", 2) - weights("one", 0), whole_update("one")), 1.0 / 32);

  const Words dropped = split + Words{"model.attention_dropout=0.2"};
  launch("whole", dropped, "bert.yaml");
  launch("broken", dropped + Words{"--stop-at", "1 step"}, "bert.yaml");
  launch("broken", dropped, "bert.yaml");
  EXPECT_TRUE(flatten(saved("broken")).equal(flatten(saved("whole"))));
}

TEST_F(GpuRanks, SendActivationsFromDeviceToDeviceAndNeverBlockTheHost) {
  const Words settings{"parallel={data: 2, tensor: 2, pipeline: 2, zero: 1, wire: bf16}", "optimizer=lamb",
                       "train={precision: bf16, batch_size: 8, micro_batch_size: 2, clip_norm: 1, duration: 4 steps}",
                       "train.log_every=never", "hooks=[count_third_step]"};
  launch("run", kOnGpu + settings, "bert.yaml");
  const Json counts = Json::parse(read("run/third_step.json"));
  EXPECT_GT(counts["calls"], 100);
  EXPECT_EQ(counts["synchronizations"], 0);
  EXPECT_EQ(counts["pageable_uploads"], 0);
}

TEST_F(GpuRanks, RestartWithSmallerMicroBatchesWhileTheLeaderWaitsInACollective) {
  const Words settings{"model=short_of_memory", "parallel={data: 2, timeout: 20 seconds}", "train.log_every=1 step",
                       "train={duration: 2 steps, batch_size: 8, micro_batch_size: auto, eval_every: never}"};
  launch("run", kOnGpu + settings + Words{"--stop-at", "1 step"});
  write("short-of-memory", "");
  launch("run", kOnGpu + settings);
  EXPECT_EQ(column("run", "micro_batch_size", {{"scope", "step"}}), Json({4, 2}));
}

TEST_F(GpuRanks, EachTakeTheOneGpuThatTheirLauncherShowsThem) {
  const auto train_with = [](const std::string& visible) {
    const Words launcher{STOKER_MPIRUN,
                         "--allow-run-as-root",
                         "--oversubscribe",
                         "--mca",
                         "pml",
                         "ob1",
                         "--mca",
                         "btl",
                         "self,sm",
                         "-n",
                         "2",
                         "sh",
                         "-c",
                         fmt::format(R"(STOKER_SIMULATED_GPUS=1 CUDA_VISIBLE_DEVICES={} exec "$0" "$@")", visible)};
    Command command(Words{"train", "images.yaml", "--out", "run", "train={threads: 1, duration: 1 step}"} + kOnGpu,
                    launcher, "toy_stoker");
    return Result{command.process().wait(), command.output(), command.errors()};
  };
  EXPECT_THAT(train_with("0").errors, mentions("train.device gives several ranks the same GPU"));
  const Result result = train_with("$OMPI_COMM_WORLD_RANK");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.errors, mentions("2 ranks, each a GPU"));
}

}  // namespace
}  // namespace stoker::test
