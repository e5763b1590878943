#include "stoker/base/text.h"
#include "stoker/formats/conll.h"
#include "stoker/formats/tables/lists.h"
#include "stoker/inference/predictor.h"
#include "stoker/recipe/initial_weights.h"
#include "stoker/report/run_log.h"
#include "stoker/text/entities.h"
#include "tests/support/pictures.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

using Everyday = WithRecipes;

/// Trains one step in float64, and returns the update.
at::Tensor update_of(const std::string& folder, const std::string& file, const Words& overrides) {
  const Words settings = Words{"train={duration: 1 step, precision: fp64}", "checkpoint.keep=all"} + overrides;
  launch(folder, settings + Words{"--stop-at", "0 steps"}, file);
  launch(folder, settings, file);
  return weights(folder, 1) - weights(folder, 0);
}

TEST_F(Everyday, EmbeddingsTakeTheWholeBatchAsNegativesOnAnyLayout) {
  const Words batch{"train.batch_size=256"};
  const at::Tensor expected = update_of("whole", "matches.yaml", batch);
  for (const auto& [folder, layout] : std::map<std::string, Words>{
           {"micro", {"train.micro_batch_size=8"}},
           {"ranks", {"parallel.data=3"}},
           {"sharded", {"parallel={data: 2, zero: 3}", "train={micro_batch_size: 50, recompute: all}"}},
           {"stages", {"parallel.pipeline=2", "train.micro_batch_size=100"}}}) {
    EXPECT_LT(distance(update_of(folder, "matches.yaml", batch + layout), expected), 1e-9) << folder;
    expect_same_results(folder, "whole", 1e-5);
  }
}

TEST_F(Everyday, TheOtherTasksHaveOneResultOnAnyLayoutToo) {
  for (const std::string task : {"multi", "numbers", "tags"}) {
    const at::Tensor expected = update_of(task, task + ".yaml", {});
    EXPECT_LT(
        distance(update_of(task + "-split", task + ".yaml", {"parallel.data=3", "train.micro_batch_size=2"}), expected),
        1e-9)
        << task;
    expect_same_results(task + "-split", task, 1e-5);
  }
}

TEST_F(Everyday, EachTaskLearnsResumesAndPredictsTheSameFromItsExport) {
  const Words settings{"optimizer=adam", "optimizer.lr=0.01",
                       "train={duration: 100 steps, batch_size: 16, eval_every: 50 steps}", "model.dropout=0.01"};
  for (const auto& [task, metric, least, field] : {std::tuple{"multi", "micro_f1", 0.9, "labels"},
                                                   {"numbers", "pearson", 0.9, "value"},
                                                   {"matches", "mrr", 0.5, "embedding"},
                                                   {"tags", "accuracy", 0.5, "entities"}}) {
    SCOPED_TRACE(task);
    const std::string name = task;
    const Recipe own = recipe(settings, name + ".yaml");
    run(name, own);
    run(name + "-paused", own, "7 steps");
    run(name + "-paused", own);
    expect_identical_runs(name + "-paused", name);
    const report::RunLog log(name, 1);
    EXPECT_GT(log.outcome[metric], least);
    for (const Json& mistake : log.review.at("mistakes"))
      EXPECT_THAT(mistake["preview"]["place"].get<std::string>(), ::testing::ContainsRegex("(csv|conll):[0-9]+$"));

    ASSERT_EQ(stoker({"export", name, name + "-export"}).status, 0);
    const Json ours = Predictor(name).predict({"w4 w7 ."}).at(0).at(field);
    const Json exported = Predictor(name + "-export").predict({"w4 w7 ."}).at(0).at(field);
    if (ours.is_number()) {
      EXPECT_NEAR(ours.get<double>(), 1040, 50);
      EXPECT_NEAR(exported.get<double>(), ours.get<double>(), 1e-2);
    } else {
      EXPECT_EQ(exported, ours);
    }
    ASSERT_EQ(stoker({"export", name, name + "-onnx", "--format", "onnx"}).status, 0);
    EXPECT_THAT(read(name + "-onnx/model.onnx"), mentions("input_ids", "LayerNormalization"));
  }
}

TEST_F(Everyday, ColumnsAreFoundOrListed) {
  const auto columns_of = [](const std::string& table) {
    write("t.csv", table);
    return stoker::build_data(recipe({"data={train: t.csv, text: auto, label: auto}"}, "labels.yaml"))
        ->schema()["columns"]
        .dump();
  };
  EXPECT_EQ(columns_of("id,Queue,Message\n1,a,w1 w2\n2,b,w3 w4\n3,a,w5 w6\n"),
            R"({"inputs":["Message"],"labels":["Queue"]})");
  EXPECT_EQ(columns_of(",TicketID,text,Queue\n0,7,w1 w2,a\n1,7,w3 w4,b\n"),
            R"({"inputs":["text"],"labels":["Queue"]})");
  EXPECT_THAT([&] { columns_of("body,queue,urgency\nw1 w2,a,x\nw3 w4,b,y\n"); },
              is_refused("data.label", "t.csv", "queue (\"a\")", "urgency"));
  EXPECT_THAT([&] { columns_of("w1 w2,a\nw3 w4,b\nw5 w6,a\n"); }, is_refused("no heading", "numbers"));
}

TEST_F(Everyday, BadLabelsAreRefusedWithTheirPlace) {
  for (const auto& [file, table, message] : std::vector<std::array<std::string, 3>>{
           {"numbers.yaml", "text,size\nw1,1\nw2,\"2,500\"\n", "t.csv:3: size must be a number"},
           {"numbers.yaml", "text;size\nw1;12,5\nw2;1.250\n", "t.csv:3: 1.250 has a dot"},
           {"multi.yaml", "text,kinds\nw1,\"a,b\"\nw2,a;b\n", "both ; and ,"},
           {"multi.yaml", "text,kinds\nw1,\"[0, 1]\"\nw2,\"[1, 0]\"\n", "a 0 or 1 for each class"},
           {"numbers.yaml", "text,size\nw1,1\nw2,nan\n", "t.csv:3: size must be a number"},
           {"numbers.yaml", "text,size\nw1,1\nw2,2.5\nw3,3\nw4,1\nw5,2\nTotal,9.5\n", "t.csv:7: 9.5 is the sum"},
           {"multi.yaml", "text,kinds\nw1,a b\nw2,a\nw3,b\nw4,b a\n", "data.separator"},
           {"multi.yaml", "text,kinds\nw1,\"[0, 1, 0]\"\n", "t.csv:2"}}) {
    write("t.csv", table);
    EXPECT_THAT([name = file] { build_data(recipe({"data.train=t.csv"}, name)); }, is_refused(message));
  }
}

TEST_F(Everyday, ListsInATsvFileAreNotConllAndRatedPairsAreNotMatches) {
  write("t.tsv", "tokens\tner_tags\n['w1', 'w2']\t['B-p', 'O']\n['w3']\t['O']\n['w4']\t['B-p']\n");
  EXPECT_EQ(build_data(recipe({"data={train: t.tsv, holdout: 0.4}"}, "tags.yaml"))->schema()["classes"],
            Json({"O", "B-p", "I-p"}));
  write("t.csv", "first,second,same\nw1 w2,w3 w4,0\nw5 w6,w5 w7,1\n");
  EXPECT_THAT([] { build_data(recipe({"data={train: t.csv, text: auto}"}, "matches.yaml")); },
              is_refused("same", "do not match"));
}

TEST_F(Everyday, ImageTablesNameTheirFilesAndAMissingOnesRow) {
  std::string table = "height,picture\n";
  for (int i = 0; i < 20; ++i) {
    write(fmt::format("set/p/{}.png", i), png(gradient_picture(16 + i, 20)));
    table += fmt::format("{},p{}{}.png\n", 16 + i, i % 2 == 0 ? '/' : '\\', i);
  }
  write("set/t.csv", table);
  const Words settings{"task=image_regression", "optimizer.lr=1e-4", "data=image_table",
                       "data={train: set/t.csv, image_size: 12, holdout: 0.2}"};
  run("run", settings);
  EXPECT_THAT(report::RunLog("run", 1).review["mistakes"][0]["preview"]["place"].get<std::string>(),
              ::testing::EndsWith(".png"));
  const std::vector<Json> answers = Predictor("run").predict({"set/p/1.png", "set/t.csv"});
  EXPECT_NEAR(answers.at(0).at("value").get<double>(), 25, 25);
  EXPECT_TRUE(answers.at(1).contains("error"));
  write("set/t.csv", table + "3,p/gone.png\n");
  EXPECT_THAT([&] { run("other", settings); }, is_refused("t.csv:22", "gone.png"));
}

TEST_F(Everyday, ConllFilesReadTheSameHoweverTheyWereSaved) {
  const auto sentences_in = [](const std::string& text) {
    write("t.conll", text);
    std::vector<Words> all;
    read_conll("t.conll", {}, {}, [&](const TaggedSentence& one) { all.push_back(one.words + one.tags); });
    return all;
  };
  const std::vector<Words> expected{{"#a", "b", "B-x", "O"}, {"c", "O"}};
  for (const char* text :
       {"#a B-x\nb O\n\nc O\n", "Word\tTag\n#a\tB-x\nb\tO\n\nc\tO\n", "\ufeff#a\tB-x\r\nb\tO\r\n\t\r\n\r\nc\tO",
        "-DOCSTART- -X- O\n\n#a NN B-x\nb NN O\n\nc NN O\n\n"})
    EXPECT_EQ(sentences_in(text), expected) << text;
  EXPECT_THAT([&] { sentences_in("a O\nb\n"); }, is_refused("t.conll:2"));
}

TEST(Entities, StartAtBeginTagsAndAtInsideTagsThatContinueNothing) {
  std::vector<Tag> tags;
  for (const std::string& name : split("I-a I-a B-a I-b O S-a B-c L-c I-c", ' ')) tags.push_back(Tag::parse(name));
  EXPECT_EQ(
      find_entities(tags),
      (std::vector<Entity>{{{0, 2}, "a"}, {{2, 3}, "a"}, {{3, 4}, "b"}, {{5, 6}, "a"}, {{6, 8}, "c"}, {{8, 9}, "c"}}));
}

TEST(ListsInCells, AreReadAsJsonPythonAndNumpyPrintThem) {
  for (const char* cell : {R"(["4", "a b"])", "['4', 'a b']", "['4' 'a b']", "('4', 'a b')", "{4,a b}"})
    EXPECT_EQ(parse_list(cell), Words({"4", "a b"})) << cell;
  EXPECT_EQ(parse_list("[ 4 27]"), Words({"4", "27"}));
  EXPECT_EQ(parse_list("['a]"), std::nullopt);
}

}  // namespace
}  // namespace stoker::test
