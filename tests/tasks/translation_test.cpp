#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/generation/translate.h"
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

class Translating : public WithRecipes {
 protected:
  static Recipe pairs(const Words& overrides = {}) { return recipe(overrides, "pairs.yaml"); }

  static at::Tensor weights_after(const Words& overrides, const std::string& stop_at = "") {
    fs::remove_all("run");
    run("run", pairs(overrides + Words{"train.eval_every=never", "checkpoint.every=100 steps"}), stop_at);
    return flatten(saved("run"));
  }
};

TEST_F(Translating, OneRecipeGivesOneResultWithTokenBatchesAndDropout) {
  for (const char* norm : {"model.norm=pre", "model.norm=post"}) {
    const Words base{norm, "train.duration=20 steps"};
    const at::Tensor start = weights_after(base, "0 steps");
    const at::Tensor update = weights_after(base, "1 step") - start;
    const at::Tensor end = weights_after(base);
    EXPECT_GT(distance(weights_after(base + Words{"model.dropout=0"}, "1 step") - start, update), 0.05);
    for (const char* layout : {"train.micro_batch_size=5", "train.recompute=all", "train.kernels=aten"}) {
      SCOPED_TRACE(fmt::format("{} {}", norm, layout));
      EXPECT_LT(distance(weights_after(base + Words{layout}, "1 step") - start, update), 1e-4);
      EXPECT_LT(distance(weights_after(base + Words{layout}), end), 1e-4);
    }
    for (const char* precision : {"train.precision=bf16", "train={precision: fp16, loss_scale: {scale: 256}}"})
      EXPECT_LT(distance(weights_after(base + Words{precision}, "1 step") - start, update), 0.1) << precision;
  }
}

TEST_F(Translating, UnequalTargetsWeighTheSameHoweverTheyAreCut) {
  FileSet files;
  for (const size_t tokens : {2, 3, 20, 30}) {
    files["source"] += "an bee\n";
    files["target"] += fmt::format("{}\n", fmt::join(Words(tokens - 1, "CAT"), " "));
  }
  write_all("pairs", files);
  const Words base{"train={batch_size: 4, duration: 3 steps}", "task.metrics=[]"};
  run("one", pairs(base));
  EXPECT_EQ(metrics("one").back()["tokens"], 55);
  for (const char* layout : {"train.micro_batch_size=1", "parallel.data=2"}) {
    ASSERT_EQ(stoker(Words{"train", "pairs.yaml", "--out", "cut", "--fresh", layout} + base).status, 0);
    EXPECT_LT(distance(flatten(saved("cut")), flatten(saved("one"))), 1e-6);
    EXPECT_NEAR(metrics("cut").back()["loss"], metrics("one").back()["loss"], 1e-5);
  }
}

TEST_F(Translating, ContinuesBitForBitAndOnRanks) {
  const Words settings{"train={ema: 0.9, duration: 3 epochs}", "data.epoch_size=50"};
  run("unbroken", pairs(settings));
  run("paused", pairs(settings), "2 steps");
  fs::copy("paused", "moved", fs::copy_options::recursive);
  fs::remove_all(cache_folder() / "rows");
  for (const char* stop : {"2 epochs", ""}) run("paused", pairs(settings), stop);
  expect_identical_runs("paused", "unbroken");

  const Result result = stoker({"train", "moved", "parallel={data: 3, zero: 2, bucket_size: 9 kB}",
                                "train={micro_batch_size: 3, eval_batch_size: 2, recompute: all}"});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_THAT(result.errors, mentions("sentences/s", "words/s"));
  EXPECT_LT(distance(flatten(saved("moved")), flatten(saved("unbroken"))), 1e-4);
  EXPECT_GT(metrics("moved").back()["chrf"], 0);
  for (const char* field : {"samples", "perplexity", "accuracy", "bleu", "chrf"})
    EXPECT_NEAR(metrics("moved").back()[field], metrics("unbroken").back()[field], 1e-3) << field;
  EXPECT_EQ(read("moved/review.json"), read("unbroken/review.json"));
}

TEST_F(Translating, CachedDecodingIsTheWholeForwardPassInAnyBatch) {
  for (const char* variant : {"model.norm=pre", "model.norm=post", "train.kernels=aten"}) {
    const stoker::Setup setup(pairs({variant}));
    setup.model->set_training(false);
    const Scoped policy(kernels::Policy{setup.recipe.train.engine.kernels});
    const PairSchema schema = PairSchema::from(setup.schema);
    const std::vector<std::vector<int32_t>> sources{{5, 9, 7}, {11}, {4, 4, 8, 20, 6, 30}};
    const std::vector<Translation> together =
        translate(*setup.model, setup.model->local_runner(), schema, sources, 3, 0);
    for (size_t i = 0; i < sources.size(); ++i) {
      const Translation alone =
          translate(*setup.model, setup.model->local_runner(), schema, {sources[i]}, 3, 0).front();
      EXPECT_EQ(alone.tokens, together[i].tokens);
      EXPECT_NEAR(alone.score, together[i].score,
                  Scoped<kernels::Policy>::current().backend == kernels::Backend::kTuned ? 0 : 1e-4);

      std::array sides{sources[i], alone.tokens};
      for (std::vector<int32_t>& side : sides) side.push_back(schema.vocabulary->end());
      const Batch batch = collate(std::array{TokenPair{sides[0], sides[1]}});
      const Scores whole = setup.task->score(setup.model->forward(setup.task->inputs(batch)), batch);
      EXPECT_NEAR(-whole.statistics[0].item<double>(), alone.score, 1e-4) << variant;
    }
  }
}

TEST_F(Translating, LearnsAndTranslatesLineForLineWithoutItsData) {
  write_all("pairs", parallel_files(600));
  run("run",
      pairs({"optimizer={type: adamw, lr: 0.01}", "schedule={type: polynomial, warmup: 30 steps}",
             "model={layers: 1, dropout: 0}", "data.max_length=10", "checkpoint={best: [bleu, loss], every: 300 steps}",
             "train={duration: 600 steps, batch_size: 160 tokens, eval_every: 300 steps, log_every: never}"}));
  EXPECT_GT(metrics("run").back()["bleu"], 90);
  EXPECT_THAT(names_in("run/checkpoints"), ::testing::IsSupersetOf({"best-bleu", "best-loss"}));

  // A restart takes the architecture and the vocabulary too.
  write_all("pairs", parallel_files(5));
  run("again", pairs({"model=null", "model=transformer", "init.from=run"}), "0 steps");
  EXPECT_TRUE(flatten(saved("again")).equal(flatten(saved(select_checkpoint("run").folder()))));

  fs::remove_all("pairs");
  write("lines", "\ufeffcat dog\r\n\r\n \t\nfox\ran\u2028bee\nan bee cat dog eel fox an bee cat dog eel fox\neel");
  const Result result = stoker({"predict", "run", "lines"});
  const Words lines = split(result.output, '\n');
  EXPECT_THAT(lines, ElementsAre("CAT DOG.", "", "", "FOX AN BEE.", ::testing::EndsWith(". DOG EEL FOX."), "EEL.", ""));
  EXPECT_THAT(result.errors, mentions("lines:5", "translated in 2 parts"));
  EXPECT_EQ(stoker({"predict", "run"}, {"sh", "-c", R"("$0" "$@" < lines)"}).output, result.output);

  // The second line is written only once the first has been answered.
  const std::string talk =
      R"(mkfifo back; { echo an; head -n 1 back >&2; echo bee; } | "$0" "$@" | { head -n 1 > back; cat; })";
  const Result streamed = stoker({"predict", "run", "--beam", "1", "--json"}, {"sh", "-c", talk});
  EXPECT_THAT(streamed.errors, HasSubstr(R"("text":"AN.")"));
  EXPECT_EQ(Json::parse(streamed.output)["text"], "BEE.");
}

}  // namespace
}  // namespace stoker::test
