// Models as other tools save them.
#include "stoker/checkpoint/selection.h"
#include "stoker/inference/export.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"
#include "tests/support/tensor_files.h"
#include "tests/support/tokenizer_json.h"

namespace stoker::test {
namespace {

/// `model` is the export of the run `origin`, whose classes are `even` and `odd`.
class Import : public WithRecipes {
 protected:
  Import() {
    run("origin", recipe({}, "labels.yaml"));
    export_model(select_checkpoint("origin"), "model", builtin_components());
  }

  static NamedTensors start(const Words& overrides = {}) {
    fs::remove_all("run");
    run("run",
        recipe(Words{"model=null", "model=bert", "data.vocab=null", "init.from=model"} + overrides, "labels.yaml"),
        "0 steps");
    return saved("run");
  }
  static void change_config(const Json& changes) {
    Json config = Json::parse(read("model/config.json"));
    config.update(changes);
    write("model/config.json", config.dump());
  }
};

TEST_F(Import, ShardsWithASharedPrefixAndOnlyATokenizerJson) {
  Json index;
  std::map<std::string, NamedTensors> shards;
  for (int i = 0; const auto& [name, tensor] : saved("origin")) {
    const std::string shard = fmt::format("model-0000{}-of-00003.safetensors", 1 + i++ % 3);
    index["weight_map"][shards[shard].emplace_back("_orig_mod.module." + name, tensor).first] = shard;
  }
  for (const auto& [shard, tensors] : shards) save_tensors("model/" + shard, tensors);
  write("model/model.safetensors.index.json", index.dump());
  Words tokens{"."};
  for (int i = 0; i < 40; ++i) tokens.push_back(fmt::format("w{}", i));
  write("model/tokenizer.json", tokenizer_json(tokens).dump());
  for (const char* file : {"model/model.safetensors", "model/vocab.txt"}) fs::remove(file);
  EXPECT_TRUE(flatten(start()).equal(flatten(saved("origin"))));

  fs::remove("model/" + shards.begin()->first);
  EXPECT_THAT([] { start(); }, is_refused("model-00001-of-00003.safetensors"));
}

TEST_F(Import, ARunGivesItsCheckpointAndNotAnOlderExportInItsFolder) {
  export_model(select_checkpoint("origin"), "origin", builtin_components());
  run("origin", recipe({"train.duration=9 steps"}, "labels.yaml"));
  EXPECT_TRUE(flatten(start({"init.from=origin"})).equal(flatten(saved("origin"))));
}

TEST_F(Import, AHeadsRowsFollowTheirClassNames) {
  const at::Tensor theirs = saved_tensor("origin", "classifier.weight");
  start({"data.classes=[Odd, even]"});
  EXPECT_TRUE(saved_tensor("run", "classifier.weight").equal(theirs.flip(0)));

  write("labels.csv", labelled_table({{"blank", 5}, {"even", 5}, {"odd", 5}}));
  start();
  EXPECT_TRUE(saved_tensor("run", "classifier.weight").slice(0, 1).equal(theirs));

  write("labels.csv", labelled_table({{"cheap", 5}, {"dear", 5}}));
  start();
  EXPECT_GT(distance(saved_tensor("run", "classifier.weight"), theirs), 0.1) << "no class is the same";
}

TEST_F(Import, SettingsAreHonouredOrRefusedByName) {
  change_config({{"classifier_dropout", 0.25}});
  start();
  EXPECT_THAT(read("run/recipe.yaml"), HasSubstr("classifier_dropout: 0.25"));
  change_config({{"is_decoder", true}});
  EXPECT_THAT([] { start(); }, is_refused("config.json", "is_decoder must be false"));
}

TEST_F(Import, WeightsAreNotPairedWithAnotherVocabulary) {
  std::string swapped = read("vocab.txt");
  write("swapped.txt", swapped.replace(swapped.find("w0\nw1\n"), 6, "w1\nw0\n"));
  EXPECT_THAT([] { start({"data.vocab=swapped.txt"}); }, is_refused("vocab"));
}

TEST_F(Import, TensorsOfEightBitFloatsAreRead) {
  const std::string header = R"({"a":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}})";
  write("t", static_cast<char>(header.size()) + std::string(7, '\0') + header + "\x38\xc4");
  const auto reader = TensorReader::open("t");
  EXPECT_TRUE(load_tensor(*reader, *reader->find("a")).to(at::kFloat).equal(at::tensor({1.0F, -3.0F})));
}

}  // namespace
}  // namespace stoker::test
