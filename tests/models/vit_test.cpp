#include "stoker/checkpoint/selection.h"
#include "stoker/inference/export.h"
#include "stoker/nn/dropout.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

/// `model` is the export of the run `origin`, a ViT for images of 16×16 pixels.
class Vit : public WithRecipes {
 protected:
  Vit() {
    write("vit.yaml", R"(task: image_classification
data: {type: mnist, root: data}
model: {type: vit, layers: 2, hidden: 24, heads: 3, patch_size: 4, initializer_range: 0.1, stochastic_depth: 0.3}
optimizer: {type: sgd, lr: 0.05}
train: {duration: 2 steps, batch_size: 16, threads: 1, device: cpu}
)");
    run("origin", recipe({}, "vit.yaml"));
    export_model(select_checkpoint("origin"), "model", builtin_components());
  }

  /// Returns the weights that a run starts with.
  static NamedTensors start(const Words& overrides = {}) {
    fs::remove_all("run");
    run("run", recipe(Words{"model=auto", "init.from=model"} + overrides, "vit.yaml"), "0 steps");
    return saved("run");
  }

  /// Rewrites `model` as timm would have saved it.
  static void convert_to_timm(const Json& changes = Json::object()) {
    std::map<std::string, at::Tensor> tensors;
    const NamedTensors ours = saved("origin");
    const std::map by_name(ours.begin(), ours.end());
    tensors["cls_token"] = by_name.at("vit.embeddings.cls_token");
    tensors["pos_embed"] = by_name.at("vit.embeddings.position_embeddings");
    for (const std::string kind : {".weight", ".bias"}) {
      tensors["patch_embed.proj" + kind] = by_name.at("vit.embeddings.patch_embeddings.projection" + kind);
      tensors["norm" + kind] = by_name.at("vit.layernorm" + kind);
      tensors["head" + kind] = by_name.at("classifier" + kind);
      for (int layer = 0; layer < 2; ++layer) {
        const auto own = [&](const char* name) {
          return by_name.at(fmt::format("vit.encoder.layer.{}.{}{}", layer, name, kind));
        };
        const auto put = [&](const char* name, const at::Tensor& tensor) {
          tensors[fmt::format("blocks.{}.{}{}", layer, name, kind)] = tensor;
        };
        put("attn.qkv", at::cat({own("attention.attention.query"), own("attention.attention.key"),
                                 own("attention.attention.value")}));
        put("attn.proj", own("attention.output.dense"));
        put("norm1", own("layernorm_before"));
        put("norm2", own("layernorm_after"));
        put("mlp.fc1", own("intermediate.dense"));
        put("mlp.fc2", own("output.dense"));
      }
    }
    fs::remove_all("model");
    Json config = {{"architecture", "vit_tiny_patch4_16"},
                   {"global_pool", "token"},
                   {"model_args", {{"embed_dim", 24}, {"depth", 2}, {"global_pool", "token"}}}};
    config.merge_patch(changes);
    write("model/config.json", config.dump());
    save_tensors("model/model.safetensors", {tensors.begin(), tensors.end()});
  }
};

TEST_F(Vit, TakesTimmsNames) {
  convert_to_timm();
  EXPECT_TRUE(flatten(start()).equal(flatten(saved("origin"))));
}

TEST_F(Vit, ResizesItsPositionTableToTheImages) {
  // A table that is linear in the row and in the column stays so away from its borders, whatever the grid.
  NamedTensors tensors = saved("origin");
  const at::Tensor table = std::map(tensors.begin(), tensors.end()).at("vit.embeddings.position_embeddings");
  table[0].slice(0, 1).select(1, 0).copy_(at::arange(4).repeat_interleave(4));
  table[0].slice(0, 1).select(1, 1).copy_(at::arange(4).repeat(4));
  save_tensors("model/model.safetensors", tensors);

  start({"data.transforms.train=[{type: resize, size: [16, 48]}]"});
  const at::Tensor resized = saved_tensor("run", "vit.embeddings.position_embeddings")[0];
  ASSERT_THAT(resized.sizes(), ElementsAre(1 + 4 * 12, 24));
  EXPECT_TRUE(resized[0].equal(table[0][0])) << "the class token's position stays";
  const at::Tensor grid = resized.slice(0, 1).view({4, 12, 24});
  EXPECT_LT(distance(grid.select(2, 0), at::arange(4).unsqueeze(1).expand({4, 12})), 1e-6);
  EXPECT_LT(distance(grid.select(2, 1).slice(1, 1, 12, 3), at::arange(4).expand({4, 4})), 1e-6);
  EXPECT_THAT(read("run/train.log"), Not(HasSubstr("new weights")));
}

TEST_F(Vit, TakesItsTransformsFromTheImageProcessor) {
  write("model/preprocessor_config.json", R"({"size": 24, "resample": 3, "image_mean": [0.25], "image_std": [0.75]})");
  start();
  EXPECT_THAT(read("run/recipe.yaml"), mentions("size: [24, 24], interpolation: bicubic", "mean: [0.25], std: [0.75]"));
  write("model/preprocessor_config.json", R"({"size": 24, "do_rescale": false})");
  EXPECT_THAT([] { start(); }, is_refused("preprocessor_config.json", "do_rescale", "data.transforms.train"));
  write("model/preprocessor_config.json",
        R"({"image_processor_type": "DeiTImageProcessor", "size": 24, "crop_size": 16})");
  EXPECT_THAT([] { start(); }, is_refused("DeiTImageProcessor", "do_center_crop"));
  fs::remove("model/preprocessor_config.json");
  EXPECT_THAT([] { start(); }, is_refused("init.from has no preprocessor_config.json"));
}

TEST_F(Vit, ComesBackFromAnExportWhoseResizeGaveOneSide) {
  run("larger", recipe({"data.transforms.train=[{type: resize, size: 24}]"}, "vit.yaml"));
  export_model(select_checkpoint("larger"), "model", builtin_components());
  EXPECT_TRUE(flatten(start()).equal(flatten(saved("larger"))));
}

TEST_F(Vit, ExportKeepsItsTransforms) {
  const auto export_with = [](const std::string& transforms) {
    fs::remove_all("other");
    run("other", recipe({"data.transforms.train=" + transforms}, "vit.yaml"));
    export_model(select_checkpoint("other"), "model", builtin_components());
    start();
    EXPECT_THAT(read("run/recipe.yaml"), HasSubstr("mean: [0.25], std: [0.75]")) << transforms;
    return fs::exists("model/preprocessor_config.json");
  };
  const std::string resize = "{type: resize, size: 24}, {type: normalize, mean: [0.25], std: [0.75]}";
  EXPECT_TRUE(export_with("[{type: random_crop, size: 16, padding: 2}, " + resize + "]"));
  EXPECT_FALSE(export_with("[{type: center_crop, size: 12}, " + resize + "]")) << "transformers resizes first";
}

TEST_F(Vit, OptimizerGroupsMayNameFrozenParameters) {
  const Words settings{R"(init.freeze=["*", "!classifier"])",
                       R"(optimizer.groups=[{match: ["*layernorm*"], weight_decay: 0}])"};
  EXPECT_TRUE(flatten(start(settings)).equal(flatten(saved("origin"))));
  EXPECT_THAT([] { start({R"(init.freeze=["*", "!fc"])"}); },
              is_refused("vit.embeddings, vit.encoder, vit.layernorm, classifier"));
}

TEST_F(Vit, DoesNotGuessTheGridOfABareFile) {
  fs::copy("model/model.safetensors", "bare.safetensors");
  const Words wide{"init.from=bare.safetensors", "data.transforms.train=[{type: resize, size: [8, 32]}]"};
  EXPECT_THAT([&] { run("wide", recipe(wide, "vit.yaml")); }, is_refused("4×4", "2×8", "image_size"));
}

TEST_F(Vit, RefusesWhatItCannotHonour) {
  EXPECT_THAT([] { start({"model.heads=2"}); }, is_refused("trained with model.heads 3"));
  EXPECT_THAT([] { start({"model.size=base"}); }, is_refused("model.size", "model: auto"));
  EXPECT_THAT([] { start({"data.transforms.train=[{type: resize, size: 18}]"}); },
              is_refused("model.patch_size must divide"));
  EXPECT_THAT([] { start({"init.from=none"}); }, is_refused("model is auto", "set init.from"));
  convert_to_timm({{"global_pool", "avg"}});
  EXPECT_THAT([] { start(); }, is_refused("config.json", "global_pool"));
  write("model/config.json", R"({"architecture": "vit_tiny_patch4_16", "model_args": {"act_layer": "relu"}})");
  EXPECT_THAT([] { start(); }, is_refused("config.json", "model_args.act_layer"));
  write("model/config.json", R"({"model_type": "swin"})");
  EXPECT_THAT([] { start(); }, is_refused("init.from", "swin", "resnet18", "vit"));
}

TEST_F(Vit, TrainsWithEveryOptimizerAndPrecision) {
  const auto update = [](const Words& overrides) {
    fs::remove_all("run");
    run("run", recipe(overrides, "vit.yaml"), "0 steps");
    const at::Tensor before = flatten(saved("run"));
    run("run", recipe(overrides, "vit.yaml"));
    return flatten(saved("run")) - before;
  };
  const at::Tensor exact = update({});
  for (const char* setting : {"train.precision=bf16", "train={precision: fp16, loss_scale: {scale: 256}}"})
    EXPECT_LT(distance(update({setting}), exact), 0.1) << setting;
  EXPECT_TRUE(update({"train.recompute=all"}).equal(exact));
  EXPECT_GT(distance(update({"model.stochastic_depth=0"}), exact), 0.05);
  for (const std::string& optimizer : builtin_components().names("optimizer")) {
    const auto size = update({"optimizer=" + optimizer}).norm().item<double>();
    EXPECT_TRUE(size > 0 && std::isfinite(size)) << optimizer;
  }
}

TEST(StochasticDepth, DropsWholeSequencesAtItsRateHoweverTheBatchIsCut) {
  const torch::nn::Module owner;
  const nn::DropoutSite site{"site", 0.25};
  const auto scales = [&](int64_t first, int64_t count) {
    const nn::ForwardContext context{
        .random = Random(1), .first_sample = first, .sequences = nn::SequenceLayout::uniform(count, 3)};
    return site.drop_sequences(at::ones({count * 3, 2}), owner, context).view({count, 6});
  };
  const at::Tensor all = scales(0, 4000);
  EXPECT_TRUE(all.amin(1).equal(all.amax(1)));
  EXPECT_NEAR(all.eq(0).to(at::kDouble).mean().item<double>(), 0.25, 0.03);
  EXPECT_NEAR(all.max().item<double>(), 1 / 0.75, 1e-6);
  EXPECT_TRUE(scales(100, 50).equal(all.slice(0, 100, 150)));
}

}  // namespace
}  // namespace stoker::test
