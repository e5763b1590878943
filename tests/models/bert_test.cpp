#include "stoker/base/text.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

class Bert : public WithRecipes {
 protected:
  Bert() {
    std::string table = "text,label\n";
    for (int i = 0; i < 48; ++i)
      table += fmt::format("w{} w{} .,{}\n", i % 3, 3 + i % 7, std::array{"=1+1", "b", "c"}.at(i % 3));
    write("table.csv", table);
    write("tune.yaml", R"(task: text_classification
init: {from: pretrained}
data: {type: text_table, train: table.csv, eval: table.csv, max_length: 16}
model: bert
optimizer: {type: adamw, lr: 3e-3}
train: {duration: 30 epochs, batch_size: 16, threads: 1, device: cpu, eval_every: 30 epochs}
checkpoint: {every: 30 epochs}
)");
  }

  static at::Tensor weights_after(const Words& overrides, const std::string& stop_at = "") {
    fs::remove_all("run");
    run("run", recipe(overrides, "bert.yaml"), stop_at);
    return flatten(saved("run"));
  }
};

TEST_F(Bert, OneRecipeGivesOneResultWithDropoutAndMasking) {
  for (const char* positions : {"model.positions=absolute", "model.positions=relative"}) {
    const Words base{positions, "train={duration: 20 steps, eval_every: never}", "checkpoint.every=20 steps"};
    const at::Tensor start = weights_after(base, "0 steps");
    const at::Tensor update = weights_after(base, "1 step") - start;
    const at::Tensor end = weights_after(base);
    EXPECT_GT(distance(weights_after(base + Words{"model.dropout=0"}, "1 step") - start, update), 0.05);
    for (const char* layout :
         {"train.micro_batch_size=3", "train.recompute=all", "train.kernels=aten", "train.threads=3"}) {
      SCOPED_TRACE(fmt::format("{} {}", positions, layout));
      EXPECT_LT(distance(weights_after(base + Words{layout}, "1 step") - start, update), 1e-4);
      EXPECT_LT(distance(weights_after(base + Words{layout}), end), 1e-4);
    }
    for (const char* precision : {"train.precision=bf16", "train={precision: fp16, loss_scale: {scale: 256}}"})
      EXPECT_LT(distance(weights_after(base + Words{precision}, "1 step") - start, update), 0.05) << precision;
  }
}

TEST_F(Bert, ContinuesBitForBitAndOnRanks) {
  // An epsilon this large keeps LAMB from turning the rounding of a gradient that is truly zero into a step.
  const Words lamb{"optimizer={type: lamb, lr: 0.02, eps: 1e-3}",
                   "optimizer.groups=[{match: '*key.bias', lr_scale: 0}]", "train.loss_scale=dynamic"};
  run("unbroken", recipe(lamb, "bert.yaml"));
  run("paused", recipe(lamb, "bert.yaml"), "4 steps");
  fs::copy("paused", "moved", fs::copy_options::recursive);
  run("paused", recipe(lamb, "bert.yaml"));
  expect_identical_runs("paused", "unbroken");

  const Result result = stoker({"train", "moved", "parallel={data: 3, zero: 2, bucket_size: 9 kB}",
                                "train={micro_batch_size: 2, recompute: all}"});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_LT(distance(flatten(saved("moved")), flatten(saved("unbroken"))), 1e-4);
  EXPECT_NEAR(metrics("moved").back()["mlm_loss"], metrics("unbroken").back()["mlm_loss"], 1e-4);
  EXPECT_GT(metrics("moved").back()["tokens_per_second"], 0);
}

TEST_F(Bert, LambIsItsFormula) {
  for (const std::string precision : {"fp32", "fp64"}) {
    stoker::Setup setup(
        recipe({"optimizer={type: lamb, weight_decay: 0.1}", "train.precision=" + precision}, "bert.yaml"));
    std::map<std::string, std::array<at::Tensor, 3>> states;
    for (const auto& entry : setup.engine.parameters().entries()) {
      const at::Tensor w = entry.tensor.detach().to(at::kDouble, false, /*copy=*/true);
      states[entry.name] = {w, at::zeros_like(w), at::zeros_like(w)};
    }
    for (int step = 1; step <= 3; ++step) {
      setup.engine.train(setup.data->for_training()->load(BatchPlan{16, 16}.slots(step)), step, 0.01);
      for (const auto& entry : setup.engine.parameters().entries()) {
        auto& [w, m, v] = states[entry.name];
        const at::Tensor g = entry.tensor.grad().to(at::kDouble);
        m = 0.9 * m + 0.1 * g;
        v = 0.999 * v + 0.001 * g * g;
        const at::Tensor u =
            m / (1 - std::pow(0.9, step)) / ((v / (1 - std::pow(0.999, step))).sqrt() + 1e-6) + 0.1 * w;
        const std::array norms{w.norm().item<double>(), u.norm().item<double>()};
        w = w - 0.01 * (norms[0] == 0 || norms[1] == 0 ? 1 : std::min(10.0, norms[0] / norms[1])) * u;
        EXPECT_LT(distance(entry.tensor, w), precision == "fp32" ? 1e-6 : 1e-12) << entry.name;
      }
    }
  }
}

TEST_F(Bert, FineTunesFromARunAndPredictsWithoutItsData) {
  run("pretrained", recipe({"train.duration=1 step"}, "bert.yaml"));
  fs::remove("vocab.txt");
  const Result start = stoker({"train", "tune.yaml", "--out", "tuned", "--stop-at", "0 steps"});
  EXPECT_THAT(start.errors, mentions("dropped the heads of another task: cls", "new weights in: classifier\n"));
  const auto table = [](const char* folder) { return saved_tensor(folder, "bert.embeddings.word_embeddings.weight"); };
  EXPECT_TRUE(table("tuned").equal(table("pretrained")));

  fs::remove_all("pretrained");
  ASSERT_EQ(stoker({"train", "tuned"}).status, 0);
  EXPECT_EQ(metrics("tuned").back()["macro_f1"], 1);
  fs::remove("table.csv");
  write("lines.txt", "w1 w5 .\r\n\r\nw0 w4 .");
  const Words lines = split(trim(stoker({"predict", "tuned", "lines.txt", "--json", "--top-k", "9"}).output), '\n');
  ASSERT_EQ(lines.size(), 3);
  EXPECT_EQ(Json::parse(lines[0])["label"], "b");
  EXPECT_EQ(Json::parse(lines[0])["top"].size(), 3);
  EXPECT_THAT(stoker({"predict", "tuned"}, {"sh", "-c", R"(echo w0 w4 . | "$0" "$@")"}).output,
              ::testing::StartsWith("=1+1\t"));
}

TEST_F(Bert, ImportsOldNamesAndTheDecodersAlias) {
  run("run", recipe({"train.duration=1 step"}, "bert.yaml"));
  ASSERT_EQ(stoker({"export", "run", "pretrained"}).status, 0);
  EXPECT_THAT(names_in("pretrained"),
              ElementsAre("config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"));
  NamedTensors old = saved("run");
  for (auto& [name, tensor] : old) {
    if (name.ends_with("word_embeddings.weight")) name = "cls.predictions.decoder.weight";
    if (name.ends_with("LayerNorm.weight")) name.replace(name.size() - 6, 6, "gamma");
    if (name.starts_with("bert.")) name.erase(0, 5);
  }
  old.emplace_back("embeddings.position_ids", at::arange(64));
  save_tensors("pretrained/model.safetensors", old);
  const Words again{"model=null", "model=bert", "data.vocab=null", "init.from=pretrained"};
  run("again", recipe(again, "bert.yaml"), "0 steps");
  EXPECT_TRUE(flatten(saved("again")).equal(flatten(saved("run"))));
  EXPECT_THAT([&] { run("deeper", recipe(again + Words{"model.layers=3"}, "bert.yaml")); },
              is_refused("missing: bert.encoder.layer.2."));
}

}  // namespace
}  // namespace stoker::test
