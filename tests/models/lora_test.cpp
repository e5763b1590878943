#include "stoker/checkpoint/run_folder.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/inference/evaluate.h"
#include "stoker/inference/export.h"
#include "stoker/trainer/builtins.h"
#include "stoker/trainer/setup.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

class Lora : public WithRecipes {
 protected:
  /// Exports a model's initial weights to the folder `base`, and returns the model with adapters on them.
  static SmallModel on_a_base(SmallModel model, std::optional<ExportType> type = std::nullopt) {
    for (const char* folder : {"origin", "base"}) fs::remove_all(folder);
    run("origin", model.recipe({"seed=5"}), "0 steps");
    export_model(select_checkpoint("origin"), "base", builtin_components(), {.type = type});
    model.settings = model.settings + Words{"init.from=base",
                                            "lora.rank=3",
                                            "data.limit.eval=5",
                                            "schedule=constant",
                                            "train={duration: 3 steps, eval_every: 3 steps}",
                                            "optimizer.lr=0.2"};
    return model;
  }

  static double loss_from(const std::string& from, const SmallModel& model) {
    const Recipe plain = model.recipe({"lora=null", "init.storage=null", "model=auto", "init.from=" + from});
    stoker::Setup setup(plain);
    setup.import_weights(InitialWeights(plain).get());
    return setup.evaluate(Split::kEval)->totals.loss();
  }
};

TEST_F(Lora, EveryModelWithLinearLayersKeepsItsLossInEachExport) {
  for (const std::string name : {"llama", "gpt2", "bert", "vit", "transformer"}) {
    SCOPED_TRACE(name);
    const SmallModel model = on_a_base(small_model(name, 24));
    for (const char* folder : {"run", "merged", "adapter"}) fs::remove_all(folder);
    run("run", model.recipe({"lora.dropout=0.1"}));
    EXPECT_LT(fs::file_size("run/checkpoints/step-3/model.safetensors"), fs::file_size("base/model.safetensors") / 2);
    const double loss = metrics("run").back()["loss"];
    EXPECT_GT(std::abs(loss_from("base", model) - loss), 1e-3);
    export_model(select_checkpoint("run"), "merged", builtin_components());
    export_model(select_checkpoint("run"), "adapter", builtin_components(), {ExportFormat::kPeft});
    for (const char* from : {"run", "merged", "adapter"})
      EXPECT_NEAR(loss_from(from, model), loss, 2e-6 * loss) << from;
  }
}

TEST_F(Lora, HoldsTheBaseAsAskedAndResumesBitForBit) {
  const SmallModel model = on_a_base(small_model("gpt2", 24), ExportType::kBf16);
  std::map<std::string, int64_t> bytes;
  for (const std::string storage : {"fp32", "auto", "int8"}) {
    const Recipe settings = model.recipe({"init.storage=" + storage});
    bytes[storage] = stoker::Setup(settings).engine.parameters().frozen_bytes();
    run(storage, settings);
    run("broken-" + storage, settings, "1 step");
    run("broken-" + storage, settings);
    EXPECT_TRUE(flatten(saved("broken-" + storage)).equal(flatten(saved(storage)))) << storage;
    const double loss = metrics(storage).back()["loss"];
    EXPECT_EQ(evaluate(select_checkpoint(storage), Split::kEval, {}, builtin_components())["loss"], loss);
    EXPECT_NEAR(loss_from(storage, model), loss, 2e-6 * loss) << storage;
  }
  EXPECT_LT(distance(flatten(saved("auto")), flatten(saved("fp32"))), 1e-6);
  EXPECT_THAT(distance(flatten(saved("int8")), flatten(saved("fp32"))),
              ::testing::AllOf(::testing::Gt(1e-6), ::testing::Lt(1e-2)));
  EXPECT_LT(bytes["auto"], bytes["fp32"] * 55 / 100);
  EXPECT_LT(bytes["int8"], bytes["auto"] * 85 / 100);
}

TEST_F(Lora, RefusesABaseThatHasChangedUntilItIsLinked) {
  const SmallModel model = on_a_base({"chat.yaml"});
  run("run", model.recipe(), "1 step");
  fs::remove_all("run/lora-base");
  fs::rename("base", "moved");
  const auto export_run = [] { export_model(select_checkpoint("run"), "merged", builtin_components()); };
  EXPECT_THAT(export_run, is_refused("holds only adapters", "is missing", "run/lora-base"));
  export_model(select_checkpoint("origin"), "base", builtin_components(), {.type = ExportType::kF16});
  EXPECT_THAT(export_run, is_refused("has changed"));
  EXPECT_THAT([&] { run("run", model.recipe()); }, is_refused("has changed"));
  fs::create_directory_symlink(fs::absolute("moved"), "run/lora-base");
  EXPECT_EQ(run("run", model.recipe()).step, 3);
}

TEST_F(Lora, OutlivesTheRunsThatItStartedFrom) {
  const Words step{"train={duration: 1 step, eval_every: 1 step}", "data.limit.eval=5"};
  run("whole", recipe(step, "chat.yaml"));
  run("first", recipe(step + Words{"lora.rank=2", "init.from=whole"}, "chat.yaml"));
  const SmallModel second{"chat.yaml", step + Words{"lora.rank=3", "init.from=first"}};
  run("second", second.recipe());
  for (const char* folder : {"whole", "first"}) fs::remove_all(folder);
  const fs::path aside = RunFolder("second").move_aside();
  export_model(select_checkpoint(aside), "merged", builtin_components());
  EXPECT_NEAR(loss_from("merged", second), metrics(aside).back()["loss"], 1e-5);
}

TEST_F(Lora, OutlivesTheExportsThatItStartedFrom) {
  const Words step{"train={duration: 1 step, eval_every: 1 step}", "data.limit.eval=5"};
  run("whole", recipe(step, "chat.yaml"));
  export_model(select_checkpoint("whole"), "model", builtin_components());
  run("first", recipe(step + Words{"lora.rank=2", "init.from=model"}, "chat.yaml"));
  export_model(select_checkpoint("first"), "adapter", builtin_components(), {.format = ExportFormat::kPeft});
  const SmallModel second{"chat.yaml", step + Words{"lora.rank=3", "init.from=adapter"}};
  run("second", second.recipe());
  fs::remove_all("first");
  for (const char* folder : {"model", "adapter"}) {
    export_model(select_checkpoint("second"), folder, builtin_components());
    EXPECT_NEAR(loss_from(folder, second), metrics("second").back()["loss"], 1e-5);
  }
}

TEST_F(Lora, KeepsTheNewBaseIfItStartsAgainBeforeItsFirstCheckpoint) {
  const SmallModel model = on_a_base({"chat.yaml"});
  run("run", model.recipe(), "0 steps");
  fs::remove_all("run/checkpoints");
  export_model(select_checkpoint("origin"), "base", builtin_components(), {.type = ExportType::kF16});
  run("run", model.recipe());
  fs::remove_all("base");
  EXPECT_NEAR(loss_from("run", model), metrics("run").back()["loss"], 1e-5);
}

TEST_F(Lora, AdaptsItsTargetsAndRefusesWhatItCannotDo) {
  run("run", recipe({"lora={rank: 2, targets: [q_proj, '*.1.mlp', '!up_proj']}"}, "chat.yaml"), "0 steps");
  Words adapted;
  for (const auto& [name, tensor] : saved("run")) {
    if (name.ends_with(".lora_A.weight"))
      adapted.push_back(name.substr(std::strlen("model.layers."), name.size() - 27));
  }
  EXPECT_THAT(adapted, ElementsAre("0.self_attn.q_proj", "1.mlp.down_proj", "1.mlp.gate_proj", "1.self_attn.q_proj"));
  EXPECT_THAT([] { run("a", recipe({"lora.targets=qproj"}, "chat.yaml")); }, is_refused("lora.targets", "qproj"));
  EXPECT_THAT([] { run("b", Words{"lora.rank=2"}); }, is_refused("lora", "linear layers"));
  EXPECT_THAT([] { recipe({"init.storage=int8"}, "chat.yaml"); }, is_refused("init.storage", "needs lora"));
  EXPECT_THAT([] { run("c", recipe({"lora=null"}, "preference.yaml")); }, is_refused("task", "needs lora"));
  write("peft/adapter_config.json", R"({"peft_type": "LORA", "r": 2, "lora_alpha": 2, "use_dora": true})");
  EXPECT_THAT([] { recipe({"init.from=peft"}, "chat.yaml"); }, is_refused("adapter_config.json", "use_dora"));
}

/// The base is in int8 and the adapters have dropout, so both are checked to be the same on every layout.
TEST_F(Lora, GivesTheResultOfOneProcessOnASplitLayout) {
  const SmallModel model = on_a_base(small_model("gpt2", 24));
  const Words settings =
      model.settings + Words{"init.storage=int8", "lora.dropout=0.2", "train.micro_batch_size=2", "task.examples=0"};
  run("one", recipe(settings, model.file));
  const Words split = settings + Words{"parallel={data: 2, zero: 3, tensor: 2}"};
  launch("many", split + Words{"--stop-at", "0 steps"}, model.file);
  const at::Tensor start = flatten(saved("many"));
  launch("many", split, model.file);
  EXPECT_LT(distance(flatten(saved("many")) - start, flatten(saved("one")) - start), 1e-4);

  const auto held_with = [&](const char* parallel) {
    return Json::parse(stoker(Words{"summary", model.file, "--json", "lora.rank=1", parallel} + model.settings)
                           .output)["memory_bytes"]["weights"]
        .get<double>();
  };
  EXPECT_LT(held_with("parallel={data: 4, zero: 3}"), 0.3 * held_with("parallel.data=4"));
}

}  // namespace
}  // namespace stoker::test
