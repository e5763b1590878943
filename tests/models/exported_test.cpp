// Models from `torch.export.save`. tests/fixtures/exported/write.py made the archives, and PyTorch's own results.
#include "stoker/checkpoint/selection.h"
#include "stoker/formats/archive.h"
#include "stoker/graph/program.h"
#include "stoker/inference/export.h"
#include "stoker/inference/predictor.h"
#include "stoker/planner/summary.h"
#include "tests/support/ranks.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

class Exported : public WithRecipes {
 protected:
  Exported() {
    fs::copy(exported_file(""), ".", fs::copy_options::recursive);
    write("awkward.yaml", R"(task: {type: supervised, loss_file: two-losses.pt2}
data: {type: tensors, train: awkward-samples.safetensors, targets: [target, answers]}
loader: {shuffle: false}
model: {type: exported, file: awkward-2.14.pt2}
optimizer: {type: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.01}
train: {duration: 1 epoch, batch_size: 4, precision: fp64, threads: 1, device: cpu}
)");
    write("noisy.yaml", R"(task: supervised
data: {type: tensors, train: noisy-samples.safetensors, eval: noisy-samples.safetensors}
model: {type: exported, file: noisy.pt2, eval_file: noisy-eval.pt2}
optimizer: {type: sgd, lr: 0.1}
train: {duration: 4 steps, batch_size: 5, eval_every: 2 steps, threads: 1, device: cpu}
)");
  }

  static std::map<std::string, at::Tensor> tensors_in(const fs::path& path) {
    const auto file = TensorReader::open(path);
    std::map<std::string, at::Tensor> tensors;
    for (const TensorEntry& entry : file->entries()) tensors[entry.name] = load_tensor(*file, entry);
    return tensors;
  }

  static void expect_pytorchs_weights(const fs::path& folder, double tolerance) {
    const auto expected = tensors_in("awkward-trained.safetensors");
    const NamedTensors found = saved(folder);
    EXPECT_EQ(found.size(), expected.size());
    for (const auto& [name, tensor] : found) EXPECT_LT(distance(tensor, expected.at(name)), tolerance) << name;
  }

  /// Compiles an archive in which the first `text` has been replaced.
  static void compile_with(const std::string& text, const std::string& replacement) {
    auto files = read_archive(read("hybrid.pt2"), "net.pt2", [](const std::string& /*name*/) { return true; });
    std::string& graph = files.at("model.json");
    graph.replace(graph.find(text), text.size(), replacement);
    const graph::Program program(pt2::parse(files, "net.pt2"));
  }

  const Words hybrid{"model=null", "model={type: exported, file: hybrid.pt2}"};
};

TEST_F(Exported, FromEitherVersionOfPyTorchTrainsAndPredictsAsPyTorchDoes) {
  const auto expected = tensors_in("awkward-outputs.safetensors");
  const auto samples = tensors_in("awkward-samples.safetensors");
  for (const std::string version : {"2.11", "2.14"}) {
    run(version, recipe({"model.file=awkward-" + version + ".pt2"}, "awkward.yaml"));
    expect_pytorchs_weights(version, 1e-12);
    const Tensors outputs = Predictor(version).run({samples.at("ids"), samples.at("pixels")});
    EXPECT_LT(distance(outputs.at(0), expected.at("classes")), 1e-5);
    EXPECT_LT(distance(outputs.at(1), expected.at("words")), 1e-5);
  }
}

TEST_F(Exported, HasPyTorchsResultOnTheTunedKernelsWithRecomputationAndInAPipeline) {
  run("tuned", recipe({"train={precision: fp32, recompute: all}"}, "awkward.yaml"));
  expect_pytorchs_weights("tuned", 2e-5);
  launch("stages", {"parallel.pipeline=4", "train.micro_batch_size=4"}, "awkward.yaml");
  expect_pytorchs_weights("stages", 1e-12);
}

TEST_F(Exported, WithDropoutHasOneResultOnEveryLayoutAndResumesBitForBit) {
  const Words settings = hybrid + Words{"train={duration: 3 steps, precision: fp64, micro_batch_size: 3}",
                                        "checkpoint={every: 1 step, keep: all}"};
  run("one", settings, "0 steps");
  run("one", settings + Words{"train.micro_batch_size=16"});
  for (const std::string layout : {"data=3", "pipeline=3", "zero=3"}) {
    const Words ranks =
        settings + Words{"parallel.data=" + std::to_string(layout == "zero=3" ? 2 : 1), "parallel." + layout};
    launch(layout, ranks);
    expect_same_training(layout, "one", 3, 1e-9);
    launch("resumed-" + layout, ranks + Words{"--stop-at", "2 steps"});
    launch("resumed-" + layout, ranks);
    expect_identical_runs("resumed-" + layout, layout);
  }
}

TEST_F(Exported, DropsOutOnlyInTraining) {
  const std::unique_ptr<Model> model = recipe(hybrid).build_model({Json::object()});
  const Tensors images{at::randn({4, 1, 16, 16})};
  const auto at_step = [&](uint64_t step) {
    nn::ForwardContext context{Random(step)};
    const Tensors inputs = model->prepare(images, context);
    return model->local_runner()(model->all_blocks(), inputs, context).at(0);
  };
  EXPECT_TRUE(at_step(1).equal(at_step(1)));
  EXPECT_FALSE(at_step(1).equal(at_step(2)));
  model->set_training(false);
  EXPECT_TRUE(at_step(1).equal(at_step(2)));
  EXPECT_EQ(model->forward({images[0].slice(0, 0, 0)}).at(0).sizes(), at::IntArrayRef({0, 10}));
}

TEST_F(Exported, NeedsASecondFileToEvaluateUnknownNoise) {
  EXPECT_THAT([] { run("r", recipe({"model.eval_file=none"}, "noisy.yaml")); },
              is_refused("noisy.pt2", "calls rand", "model.eval_file"));
  EXPECT_THAT([] { run("r", recipe({"model={file: noisy-eval.pt2, eval_file: none}"}, "noisy.yaml")); },
              is_refused("evaluation mode", "model.train()"));
  EXPECT_THAT([] { run("r", recipe({"model.eval_file=bag.pt2"}, "noisy.yaml")); },
              is_refused("eval_file", "same module"));

  run("start", recipe({}, "noisy.yaml"), "0 steps");  // The targets are PyTorch's outputs in evaluation mode.
  const auto samples = tensors_in("noisy-samples.safetensors");
  EXPECT_LT(distance(Predictor("start").run({samples.at("x")}).at(0), samples.at("target")), 1e-5);
  const Words frozen_norm{"init.freeze=layers.1", "train.precision=fp64"};
  run("one", recipe(frozen_norm, "noisy.yaml"));
  EXPECT_EQ(saved_tensor("one", "layers.1.num_batches_tracked").item<int64_t>(), 0);
  launch("many", frozen_norm + Words{"parallel={data: 2, pipeline: 2, zero: 3}", "train.micro_batch_size=2"},
         "noisy.yaml");
  expect_same_results("many", "one", 1e-9);
}

TEST_F(Exported, ARunKeepsItsArchivesAndNoticesOthers) {
  run("run", recipe({}, "noisy.yaml"), "2 steps");
  run("whole", recipe({}, "noisy.yaml"));
  fs::copy("noisy-eval.pt2", "noisy.pt2", fs::copy_options::overwrite_existing);
  EXPECT_THAT([] { run("run", recipe({}, "noisy.yaml")); }, is_refused("model.checksum"));
  for (const char* name : {"noisy.pt2", "noisy-eval.pt2"}) fs::remove(name);
  fs::rename("run", "moved");
  ASSERT_EQ(stoker({"train", "moved"}).status, 0);
  EXPECT_TRUE(flatten(saved("moved")).equal(flatten(saved("whole"))));

  export_model(select_checkpoint("moved"), "export", builtin_components());
  write("inputs.txt", "[0.5, 1, -2]\n");
  const Result answer = stoker({"predict", "export", "inputs.txt"});
  EXPECT_NEAR(std::stod(answer.output),
              Predictor("whole").run({at::tensor({0.5, 1.0, -2.0}).view({1, 3})}).at(0).item<double>(), 1e-6)
      << answer.errors;
  write("inputs.txt", "[0.5, 1]\n");
  EXPECT_THAT(stoker({"predict", "export", "inputs.txt"}).errors, mentions("inputs.txt:1", "3 numbers"));
  ASSERT_EQ(stoker({"predict", "export", "noisy-samples.safetensors", "--out", "outputs.safetensors"}).status, 0);
  EXPECT_EQ(tensors_in("outputs.safetensors").at("output").sizes(), at::IntArrayRef({10, 1}));
  EXPECT_EQ(stoker({"train", "moved", "--fresh"}).status, 0);
}

TEST_F(Exported, ShowsItsLayersToThorMuonLoraAndTheSummary) {
  const Words step = hybrid + Words{"train.duration=2 steps"};
  run("thor", step + Words{"optimizer={type: thor, lr: 0.01}"});
  for (const char* name : {"depthwise.weight.input_inverse", "qkv.weight.output_inverse"})
    EXPECT_GT(saved_tensor("thor", name, Checkpoint::kOptimizerFile).norm().item<double>(), 0) << name;
  const auto parameters = recipe(hybrid).build_model({Json::object()})->parameters();
  for (const nn::Parameter& parameter : parameters)
    EXPECT_EQ(parameter.purpose.is_output_layer, parameter.name.starts_with("head."));

  run("start", step, "0 steps");
  run("lora", step + Words{"lora.rank=2", "train.eval_every=2 steps"});
  EXPECT_GT(saved_tensor("lora", "mlp.0.lora_B.weight").norm().item<double>(), 0);
  EXPECT_TRUE(saved_tensor("lora", "mlp.0.weight").equal(saved_tensor("start", "mlp.0.weight")));
  EXPECT_FALSE(saved_tensor("lora", "head.weight").equal(saved_tensor("start", "head.weight")));
  export_model(select_checkpoint("lora"), "merged", builtin_components());
  EXPECT_FALSE(tensors_in("merged/model.safetensors").at("mlp.0.weight").equal(saved_tensor("start", "mlp.0.weight")));

  const Summary tuned = summarize(recipe(hybrid));
  EXPECT_EQ(tuned.tuned_flops, tuned.flops);
  // Of the awkward model's products, LibTorch computes only the 1×3 convolution, on 4×4 pixels.
  const Summary mixed = summarize(recipe({"train.precision=fp32"}, "awkward.yaml"));
  const auto wide = std::ranges::find(mixed.layers, "wide", &ModelProfile::Layer::name);
  EXPECT_FALSE(wide->is_tuned);
  EXPECT_EQ(wide->flops, 2 * 16 * 6 * 6 * 3);
  EXPECT_LE(mixed.tuned_flops, mixed.flops - wide->flops);
}

TEST_F(Exported, TakesPaddedTextsByTheNamesOfItsInputs) {
  const Words bag{"model=null", "model={type: exported, file: bag.pt2}", "train={duration: 60 steps, precision: fp64}",
                  "optimizer.lr=0.05"};
  run("whole", recipe(bag, "labels.yaml"));
  run("parts", recipe(bag + Words{"train.micro_batch_size=1"}, "labels.yaml"));
  EXPECT_LT(distance(flatten(saved("parts")), flatten(saved("whole"))), 1e-9);
  EXPECT_EQ(column("whole", "accuracy", {{"split", "train"}}).back(), 1);
  export_model(select_checkpoint("whole"), "export", builtin_components());
  EXPECT_EQ(Predictor("export").predict({"w2 w4"})[0]["label"], Predictor("whole").predict({"w2 w4"})[0]["label"]);
}

TEST_F(Exported, ThatDoesNotFitTheDataIsRefused) {
  EXPECT_THAT([] { run("r", recipe({"model={file: hybrid.pt2, eval_file: none}"}, "noisy.yaml")); },
              is_refused("hybrid.pt2", "float32 [any, 1, any, any]", "[1, 3]"));
  EXPECT_THAT([] { run("r", recipe({"data.inputs=[target, ids]"}, "awkward.yaml")); },
              is_refused("\"pixels\"", "those names"));
  EXPECT_THAT([] { run("r", recipe({"data.targets=label"}, "noisy.yaml")); },
              is_refused("noisy-samples", "\"label\"", "data.targets"));
  EXPECT_THAT([] { run("r", Words{"model=null", "model={type: exported, file: bag.pt2}"}); },
              is_refused("model.file", "[N, 10]"));
  EXPECT_THAT([] { recipe({"model.file=absent.pt2"}, "noisy.yaml"); }, is_refused("model.file", "absent.pt2"));
}

TEST_F(Exported, ANewerSchemaAnUnknownOperatorAndDamageGetClearErrors) {
  EXPECT_THAT([] { compile_with(R"("major": 8)", R"("major": 9)"); },
              is_refused("net.pt2", "9.20", "newer", "upgrade"));
  EXPECT_THAT([] { compile_with(R"("minor": 20)", R"("minor": 21)"); }, is_refused("8.21", "newer"));
  for (const std::string target :
       {"aten.from_file.default", "aten.save.default", "aten.as_strided.default", "aten.sigmoid.out",
        "aten._print.default", "aten.no_such.default", "mine.sigmoid.default"})
    EXPECT_THAT([&] { compile_with("aten.sigmoid.default", target); }, is_refused("net.pt2", target, "excite.2"));
  EXPECT_THAT([] { compile_with(R"("name": "groups")", R"("name": "troops")"); },
              is_refused("conv2d", "wrong arguments"));

  EXPECT_THAT(
      [] {
        compile_with(R"("name": "pin_memory", "arg": {"as_bool": false})", R"("name": "dtype", "arg": {"as_int": -1})");
      },
      is_refused("dtype is of the wrong kind"));

  const std::string whole = read("hybrid.pt2");
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& bytes : {whole.substr(0, whole.size() / 2), flipped, std::string("PK"), std::string(),
                                   read("noisy-samples.safetensors")}) {
    write("bad.pt2", bytes);
    EXPECT_THAT([] { pt2::read("bad.pt2"); }, is_refused("bad.pt2"));
  }
}

TEST_F(Exported, AnyChangeToTheGraphsNumbersAndNamesIsRefusedOrCompiles) {
  const std::string graph = read_archive(read("hybrid.pt2"), "", [](const std::string& name) {
                              return name == "model.json";
                            }).at("model.json");
  const Words kinds{"as_int", "as_ints", "as_float", "as_bool", "as_none", "as_tensor", "as_tensors", "as_string"};
  const Words targets{"add_.Tensor",        "dropout.default", "linear.default", "lstm.input",
                      "batch_norm.default", "zeros.default",   "slice.Tensor"};
  int64_t refused = 0;
  for (int64_t trial = 0; trial < 150; ++trial) {
    const Random random = Random(7).fork(trial);
    const bool changes_target = trial % 3 == 0;
    const size_t start =
        graph.find(changes_target ? "aten." : "as_", static_cast<size_t>(random.below(0, std::ssize(graph) / 2)));
    if (start == std::string::npos) continue;
    const std::string before = graph.substr(start, 200);
    const Words& words = changes_target ? targets : kinds;
    try {
      compile_with(before, (changes_target ? "aten." : "") +
                               words[static_cast<size_t>(random.below(1, std::ssize(words)))] +
                               before.substr(before.find('"')));
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace stoker::test
