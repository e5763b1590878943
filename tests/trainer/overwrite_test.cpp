// Stoker replaces or deletes only what it has marked as its own.
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Overwriting = WithRecipes;

void expect_refused_and_untouched(const Words& command, const fs::path& file, const std::string& contents = "mine") {
  write(file, contents);
  const Result result = stoker(command);
  EXPECT_EQ(result.status, 2) << file;
  EXPECT_THAT(result.errors, HasSubstr(file.filename()));
  EXPECT_EQ(read(file), contents);
}

TEST_F(Overwriting, ARunOrASweepRefusesAnotherToolsFolder) {
  write("wandb/run.json", R"({"id": 7})");
  expect_refused_and_untouched({"train", "images.yaml", "--out", "wandb", "--fresh"}, "wandb/metrics.jsonl");
  write("sweep.yaml", "base: images.yaml\nseeds: [1]\n");
  fs::create_directories("study/trials");
  expect_refused_and_untouched({"sweep", "sweep.yaml", "--out", "study"}, "study/results.csv");
}

TEST_F(Overwriting, ARunLeavesFilesThatWerePutAmongItsOwn) {
  const FileSet mine{
      {".draft.partial", "1"}, {"checkpoints/step-4/notes.txt", "2"}, {"checkpoints/.x.replaced/a", "3"}};
  run("run", {"checkpoint.keep=1"}, "4 steps");
  write_all("run", mine);
  run("run", {"checkpoint.keep=1"});
  for (const auto& [name, contents] : mine) EXPECT_EQ(read(fs::path("run") / name), contents);
}

TEST_F(Overwriting, AnExportReplacesOnlyTheUnchangedFilesOfAnEarlierOne) {
  run("images");
  run("text", recipe({}, "labels.yaml"));
  expect_refused_and_untouched({"export", "text", "pretrained"}, "pretrained/model.safetensors");

  write("out/README.md", "mine");
  ASSERT_EQ(stoker({"export", "images", "out"}).status, 0);
  ASSERT_EQ(stoker({"export", "text", "out"}).status, 0);
  EXPECT_THAT(names_in("out"),
              ElementsAre("README.md", "config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"));
  expect_refused_and_untouched({"export", "text", "out"}, "out/config.json", R"({"edited": true})");
}

TEST_F(Overwriting, AReportReplacesOnlyAReport) {
  run("run");
  for (int time = 0; time < 2; ++time) EXPECT_EQ(stoker({"report", "run", "--out", "page.html"}).status, 0);
  expect_refused_and_untouched({"report", "run", "--out", "index.html"}, "index.html", "<!doctype html><p>mine");
}

TEST_F(Overwriting, ARunAmongItsDataReadsJustTheData) {
  run("outside", recipe({}, "bert.yaml"));
  for (const auto& [files, folder] : {std::pair{"books", "books/run"}, {"books/*", "books"}, {"books", "books/old"}}) {
    fs::remove_all("books");
    write("books/old/a.txt", read("corpus.txt"));
    const Recipe among = recipe({fmt::format("data.train={}", files)}, "bert.yaml");
    for (const char* stop : {"2 steps", ""}) run(folder, among, stop);
    expect_identical_runs(folder, "outside");
  }
}

}  // namespace
}  // namespace stoker::test
