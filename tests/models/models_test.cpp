#include "stoker/data/images/image.h"
#include "stoker/nn/transformer/lm_head.h"
#include "stoker/runtime/allocator.h"
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Models = WithRecipes;

std::unique_ptr<Model> build(const std::string& name, int64_t side, int64_t classes) {
  const ImageSchema images{3, {side, side}, {side, side}, std::vector<std::string>(classes)};
  return recipe({"model=" + name}).model.build({images.json()});
}

TEST_F(Models, HaveTheirPublishedSizesAndCostNothingToDeclare) {
  install_caching_allocator();
  const auto count = [](const Model& model) {
    int64_t total = 0;
    for (const nn::Parameter& parameter : model.parameters()) total += parameter.tensor.numel();
    return total;
  };
  reset_peak_memory();
  const int64_t before = memory_use().live;
  EXPECT_EQ(count(*build("resnet18", 224, 1000)), 11'689'512);
  EXPECT_EQ(count(*build("resnet34", 224, 1000)), 21'797'672);
  EXPECT_EQ(count(*build("resnet50", 224, 1000)), 25'557'032);
  EXPECT_EQ(count(*build("vit", 224, 1000)), 86'567'656);
  EXPECT_EQ(count(*build("lenet", 32, 10)), 62'006);
  EXPECT_LT(memory_use().peak - before, 1'000'000);
}

TEST_F(Models, InitialValuesDependOnSeedAndNameAlone) {
  const auto initial = [](const Words& overrides) { return stoker::Setup(recipe(overrides)).model->state(); };
  const NamedTensors usual = initial({});
  EXPECT_TRUE(flatten(initial({"train.threads=1", "train.precision=fp64"})).equal(flatten(usual)));
  EXPECT_FALSE(flatten(initial({"seed=1"})).equal(flatten(usual)));
  const NamedTensors deeper = initial({"model.widths=[4, 8, 8]"});
  const auto second_convolution = [](const NamedTensors& state) {
    return std::map(state.begin(), state.end()).at("stages.1.conv.weight");
  };
  EXPECT_TRUE(second_convolution(deeper).equal(second_convolution(usual)));
}

TEST_F(Models, GiveASequenceRankTheLogitsOfAllTokens) {
  MeshShape shape;
  shape.sequence = 2;
  const nn::ForwardContext context{
      .mesh = Mesh::fake(shape), .splits_tokens = true, .sequences = nn::SequenceLayout::uniform(1, 5)};
  const nn::Embedding table(7, 4, nn::Initializer::normal(1));
  table.weight().tensor().set_data(at::ones({7, 4}));
  const at::Tensor logits = nn::lm_head(at::ones({3, 4}), nn::TokenSplit(context), table, {}, context).at(0);
  EXPECT_EQ(logits.sizes(), at::IntArrayRef({5, 7}));
}

TEST_F(Models, ConvNetTakesAnySize) {
  for (const char* sizes : {"{train: [{type: resize, size: 1}]}", "{train: [{type: resize, size: [3, 90]}]}",
                            "{train: [], eval: [{type: resize, size: 50}]}"}) {
    fs::remove_all("run");
    EXPECT_EQ(run("run", {std::string("data.transforms=") + sizes, "train.duration=2 steps"}).step, 2);
  }
}

}  // namespace
}  // namespace stoker::test
