#include "stoker/checkpoint/selection.h"
#include "stoker/planner/summary.h"
#include "tests/support/ranks.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

struct Case {
  std::string name;
  std::string file;
  Words settings;
  std::vector<std::string> layouts;
  double tolerance = 1e-4;
};

void PrintTo(const Case& one, std::ostream* out) { *out << one.name; }  // NOLINT(readability-identifier-naming)

/// Dropout is on, gradients are always clipped, and the last micro-batch of a step is short. The heads, feed-forward
/// size, vocabulary and batch do not divide evenly over 2 or 3 ranks.
const Words kBert{"model={hidden: 40, heads: 5, feed_forward: 47, vocab_size: 211, positions: relative}",
                  "train={clip_norm: 0.2, batch_size: 11, micro_batch_size: 3}", "data.limit.eval=7"};
const Words kPairs{"train={clip_norm: 0.2, micro_batch_size: 3}", "task.beam=2", "data.limit.eval=5"};
const Words kImages{"model={type: resnet8, norm: group}",
                    "train={clip_norm: 0.2, micro_batch_size: 3, precision: fp64}"};
const Words kThor{"optimizer={type: thor, lr: 0.02, damping: 1, frequency: 3, first_stage_steps: 2, block_size: 12}",
                  "optimizer.eps=1e-4", "train.precision=fp64"};
/// On two or four sequence ranks, a group of query heads is cut in two.
const Words kGroupedLlama{"model={family: qwen3, heads: 9, kv_heads: 3, head_size: 4, window: 7, full_layers: 1}",
                          "model.attention_dropout=0.1", "train={clip_norm: 0.2, micro_batch_size: 3}",
                          "data.limit.eval=3"};

std::vector<Case> cases() {
  return {
      {"BertByTensor", "bert.yaml", kBert, {"{tensor: 2}", "{tensor: 3}"}},
      {"BertByPipeline", "bert.yaml", kBert, {"{pipeline: 2}", "{pipeline: 3, schedule: gpipe}"}},
      {"BertInterleaved", "bert.yaml", kBert, {"{pipeline: 3, schedule: interleaved}"}},
      {"BertByZero3", "bert.yaml", kBert, {"{data: 3, zero: 3}"}},
      {"BertByAllThree", "bert.yaml", kBert, {"{data: 2, tensor: 2, pipeline: 2}"}},
      {"BertBySequence", "bert.yaml", kBert, {"{sequence: 2}", "{sequence: 3, zero: 3}"}},
      {"BertBySequenceAndTheOthers", "bert.yaml", kBert, {"{sequence: 2, tensor: 2, pipeline: 2, zero: 3}"}},
      {"LlamaBySequence", "chat.yaml", kGroupedLlama, {"{sequence: 2, data: 2, zero: 2}", "{sequence: 3, tensor: 2}"}},
      {"PairsBySequence", "pairs.yaml", kPairs, {"{sequence: 2, pipeline: 2, zero: 1}"}},
      {"PairsByTensor", "pairs.yaml", kPairs, {"{tensor: 2}"}},
      {"PairsByPipeline", "pairs.yaml", kPairs, {"{pipeline: 3, stages: [2, 3, 2]}"}},
      {"PairsByAllThreeAndZero3", "pairs.yaml", kPairs, {"{data: 2, tensor: 2, pipeline: 2, zero: 3}"}},
      {"ImagesByPipeline", "images.yaml", kImages, {"{data: 2, pipeline: 2, zero: 2, schedule: interleaved}"}, 1e-9},
      {"AUsersLayers",
       "images.yaml",
       {"model=split_mlp", "train.clip_norm=0.2"},
       {"{tensor: 2, pipeline: 2}", "{data: 2, zero: 3}"}},
      {"LambWithRecomputationAndAnAverage",
       "bert.yaml",
       kBert + Words{"optimizer={type: lamb, lr: 0.01, groups: [{match: cls, lr_scale: 2}]}",
                     "train={recompute: all, ema: 0.9, precision: fp64}"},
       {"{data: 2, tensor: 2, zero: 3}", "{tensor: 2, pipeline: 2}"},
       1e-9},
      {"Thor", "pairs.yaml", kPairs + kThor + Words{"task.metrics=[]"}, {"{pipeline: 3}", "{data: 2, zero: 3}"}, 1e-9},
      {"PublishedThor",
       "pairs.yaml",
       kPairs + kThor + Words{"task.metrics=[]", "optimizer.form=published"},
       {"{data: 2, pipeline: 2, zero: 3}"},
       1e-9},
      {"WhitenedImagesWithLookahead",
       "images.yaml",
       {"model={type: convnet, whitening: true, identity_init: true, pools_early: true, head: max, norm: sync_batch}",
        "model={depths: [2, 1], activation: gelu}", "data.transforms.train=[{type: horizontal_flip, alternates: true}]",
        "optimizer.lookahead.every=3", "train={clip_norm: 0.2, precision: fp64}"},
       {"{data: 2, zero: 3}"},
       1e-9},
      {"Muon",
       "bert.yaml",
       kBert + Words{"optimizer={type: muon, eps: 1e-4}", "train.precision=fp64"},
       {"{data: 2, pipeline: 2, zero: 1}"},
       1e-9},
  };
}

class SplitModels : public WithRecipes, public ::testing::WithParamInterface<Case> {};

INSTANTIATE_TEST_SUITE_P(, SplitModels, ::testing::ValuesIn(cases()), [](const auto& one) { return one.param.name; });

TEST_P(SplitModels, GiveTheResultOfOneProcess) {
  const Case& one = GetParam();
  const Words common = one.settings + Words{"train={duration: 20 steps, eval_every: 20 steps}", "checkpoint.keep=all"};
  const Words first_and_last{"checkpoint.every=20 steps", "hooks=[keep_first_step]"};
  run("one", recipe(common + first_and_last, one.file), "0 steps");
  run("one", recipe(common + first_and_last, one.file));
  for (const Json& norm : column("one", "grad_norm", {{"split", "train"}})) EXPECT_GT(norm, 0.2);
  for (const std::string& layout : one.layouts) {
    SCOPED_TRACE(layout);
    fs::remove_all("many");
    launch("many", common + first_and_last + Words{"parallel=" + layout}, one.file);
    expect_same_training("many", "one", 20, one.tolerance);
  }
}

using SplitRuns = WithRecipes;

TEST_F(SplitRuns, ContinueOnOneProcessAndTheReverse) {
  const Words adam =
      kBert + Words{"optimizer={type: adamw, lr: 0.01, eps: 1e-4}", "train={precision: fp64, duration: 6 steps}"};
  const Words cube{"parallel={data: 2, tensor: 2, pipeline: 2, zero: 1}"};
  const Words stop{"--stop-at", "3 steps"};
  run("whole", recipe(adam, "bert.yaml"));
  launch("joined", adam + cube + stop, "bert.yaml");
  run("joined", recipe(adam, "bert.yaml"));
  run("divided", recipe(adam, "bert.yaml"), "3 steps");
  launch("divided", adam + cube, "bert.yaml");
  for (const char* folder : {"joined", "divided"}) {
    EXPECT_LT(distance(flatten(saved(folder)), flatten(saved("whole"))), 1e-9);
    expect_same_results(folder, "whole", 1e-9);
  }

  const Result evaluated = stoker({"eval", "divided", "--json"});
  ASSERT_EQ(evaluated.status, 0) << evaluated.errors;
  EXPECT_NEAR(Json::parse(evaluated.output)["loss"], metrics("whole").back()["loss"], 1e-9);
}

TEST_F(SplitRuns, MoveBetweenSequenceLayoutsAndResumeBitForBit) {
  const Words adam = kGroupedLlama + Words{"optimizer=null", "optimizer={type: adamw, lr: 0.01, eps: 1e-4}",
                                           "train={precision: fp64, duration: 8 steps}"};
  const Words three{"parallel={sequence: 3, zero: 3}"};
  run("whole", recipe(adam, "chat.yaml"));
  run("moved", recipe(adam, "chat.yaml"), "2 steps");
  launch("moved", adam + three + Words{"--stop-at", "4 steps"}, "chat.yaml");
  launch("moved", adam + Words{"parallel={sequence: 2, pipeline: 2}", "--stop-at", "6 steps"}, "chat.yaml");
  run("moved", recipe(adam, "chat.yaml"));
  EXPECT_LT(distance(flatten(saved("moved")), flatten(saved("whole"))), 1e-9);

  const Words fp32 = adam + three + Words{"train.precision=fp32"};
  launch("unbroken", fp32, "chat.yaml");
  launch("broken", fp32 + Words{"--stop-at", "3 steps"}, "chat.yaml");
  launch("broken", fp32, "chat.yaml");
  expect_identical_runs("broken", "unbroken");
}

/// A micro-batch is one short text, so some ranks get no rows, and most get none of those that the head reads.
TEST_F(SplitRuns, DivideTheTokensOfEveryTaskAmongMoreRanksThanRows) {
  const Words step{"model.heads=4",
                   "train={duration: 1 step, eval_every: 1 step, precision: fp64, micro_batch_size: 1}",
                   "data.limit.eval=3", "checkpoint.keep=all"};
  const Words tuned{"train.precision=fp32"};  // A rank without rows then uses other kernels than its peers.
  for (const SmallModel& model : std::vector<SmallModel>{
           {"multi.yaml", {"lora={rank: 2, dropout: 0.2}"}},
           {"matches.yaml", {"model.pooling=mean", "train.recompute=all"}},
           {"tags.yaml", {}},
           {"tags.yaml", tuned},
           {"chat.yaml", tuned},
           {"preference.yaml", {"train.micro_batch_size=2"}},
           {"images.yaml",
            {"model=null", "model={type: vit, family: dinov2, layers: 1, hidden: 16, heads: 4, patch_size: 4}"}}}) {
    SCOPED_TRACE(model.file);
    fs::remove_all("runs");
    run("runs/one", recipe(step + model.settings, model.file), "0 steps");
    run("runs/one", recipe(step + model.settings, model.file));
    launch("runs/many", step + model.settings + Words{"parallel={sequence: 2, tensor: 2}"}, model.file);
    const at::Tensor start = weights("runs/one", 0);
    EXPECT_LT(distance(weights("runs/many", 1) - start, weights("runs/one", 1) - start),
              model.settings == tuned ? 1e-4 : 1e-9);
  }
}

TEST_F(SplitRuns, KeepATiedTableOneTensor) {
  const Words settings{"train.duration=3 steps", "data.limit.eval=4", "checkpoint.best=loss"};
  launch("first", settings + Words{"parallel.pipeline=2"}, "bert.yaml");
  ASSERT_EQ(stoker({"export", "first", "exported"}).status, 0);
  const Words again = settings + Words{"init.from=exported"};
  run("one", recipe(again, "bert.yaml"));
  EXPECT_GT(distance(flatten(saved("one")), flatten(saved("first"))), 1e-3);

  NamedTensors with_alias = saved("first");
  with_alias.emplace_back("cls.predictions.decoder.weight",
                          saved_tensor("first", "bert.embeddings.word_embeddings.weight"));
  for (const char* folder : {"plain", "aliased"}) {
    launch(folder, again + Words{"parallel={pipeline: 2, tensor: 2}"}, "bert.yaml");
    EXPECT_LT(distance(flatten(saved(folder)), flatten(saved("one"))), 1e-6);
    save_tensors("exported/model.safetensors", with_alias);
  }
}

TEST_F(SplitRuns, LeaveBatchNormAsItIsOnOneProcess) {
  const Words settings{"model=resnet8", "train={micro_batch_size: 4, duration: 5 steps, threads: 1}"};
  run("one", settings);
  launch("many", settings + Words{"parallel.pipeline=3"});
  EXPECT_TRUE(flatten(saved("many")).equal(flatten(saved("one"))));
  expect_same_results("many", "one", 1e-6);
}

TEST_F(SplitRuns, TakeTiedFrozenAndRareParametersOfAUsersModel) {
  const Words base{"data.lengths=[2, 3, 20, 30, 0]", "optimizer.momentum=0.9"};
  launch("one", base, "tokens.yaml");
  launch("many", base + Words{"parallel={data: 3, zero: 3}", "train.micro_batch_size=1"}, "tokens.yaml");
  EXPECT_LT(distance(flatten(saved("many")), flatten(saved("one"))), 1e-5);
  expect_same_results("many", "one", 1e-4);
}

TEST_F(SplitRuns, RoundInBf16AndSkipOverflowsTogetherInFp16) {
  const Words layout{"parallel={data: 2, tensor: 2, pipeline: 2, zero: 3}"};
  const Words bf16 = kBert + Words{"train={precision: bf16, duration: 1 step, eval_every: never}"};
  run("one", recipe(bf16, "bert.yaml"), "0 steps");
  run("one", recipe(bf16, "bert.yaml"));
  launch("many", bf16 + layout, "bert.yaml");
  EXPECT_LT(distance(weights("many", 1) - weights("one", 0), weights("one", 1) - weights("one", 0)), 1.0 / 32);

  launch("fp16",
         bf16 + Words{"train={precision: fp16, loss_scale: {type: dynamic, scale: 1e12}}",
                      "parallel={tensor: 2, pipeline: 2}"},
         "bert.yaml");
  EXPECT_EQ(metrics("fp16").back()["skipped_steps"], 1);
  EXPECT_TRUE(weights("fp16", 1).equal(weights("one", 0)));
}

TEST_F(SplitRuns, ThatCannotWorkAreRefusedByName) {
  const auto refusal = [](const Words& settings, const std::string& file = "bert.yaml") {
    return [=] { summarize(recipe(settings, file)); };
  };
  EXPECT_THAT(refusal({"parallel.tensor=3"}), is_refused("model.heads must be at least parallel.tensor, 3"));
  EXPECT_THAT(refusal({"parallel.tensor=2"}, "images.yaml"), is_refused("parallel.tensor must be 1"));
  EXPECT_THAT(refusal({"parallel.sequence=2"}, "images.yaml"), is_refused("parallel.sequence must be 1"));
  EXPECT_THAT(refusal({"parallel={sequence: 2, tensor: 2}"}), is_refused("parallel.sequence must be at most 1"));
  EXPECT_THAT(refusal({"parallel.sequence=2", "optimizer=thor"}), is_refused("do not work with parallel.sequence"));
  EXPECT_THAT(refusal({"parallel.pipeline=7"}),
              is_refused("parallel.pipeline makes 7 stages, but the model has only 6"));
  EXPECT_THAT(refusal({"parallel={pipeline: 2, stages: [1, 2]}"}), is_refused("parallel.stages must add up to"));
  EXPECT_THAT(refusal({"parallel={pipeline: 2, stages: [6]}"}),
              is_refused("parallel.stages must have a number for each"));
  EXPECT_THAT(refusal({"parallel={zero: 3, bucket_splits: [1]}"}), is_refused("parallel.bucket_splits cannot be used"));
  EXPECT_THAT(refusal({"parallel.tensor=2", "optimizer=muon"}), is_refused("optimizer.type needs whole matrices"));
  EXPECT_THAT([] { run("run", {"parallel.pipeline=2"}); },
              is_refused("parallel must have as many ranks as were launched"));

  const Result result = stoker({"train", "bert.yaml", "--out", "run", "parallel.tensor=2", "optimizer=thor"});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.errors, mentions("optimizer.type needs whole matrices", "parallel.pipeline"));
  EXPECT_FALSE(fs::exists("run/recipe.yaml"));
}

}  // namespace
}  // namespace stoker::test
