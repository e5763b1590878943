#include "stoker/report/page.h"
#include "stoker/report/sweep_log.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Reports = WithRecipes;

/// What a browser would hand to the page's script.
Json data_in(const fs::path& file) {
  const std::string page = read(file);
  const size_t begin = page.find('>', page.find("<script id=\"data\"")) + 1;
  return Json::parse(page.substr(begin, page.find("</script", begin) - begin));
}

TEST_F(Reports, ARunsPageHasItsCurvesAndMistakes) {
  run("run");
  const Json evaluation = metrics("run").back();
  const Json shown = data_in("run/report.html")["runs"][0];
  EXPECT_EQ(shown["metrics"], Json({"loss", "accuracy", "top5_accuracy", "macro_f1", "balanced_accuracy"}));
  EXPECT_EQ(shown["steps"]["step"], Json({3, 6, 9, 12}));
  EXPECT_EQ(shown["outcome"]["loss"], evaluation["loss"]);
  int64_t samples = 0;
  int64_t hits = 0;
  for (const Json& cell : shown["review"]["confusion"]) {
    samples += cell[2].get<int64_t>();
    if (cell[0] == cell[1]) hits += cell[2].get<int64_t>();
  }
  EXPECT_EQ(samples, 20);
  EXPECT_EQ(hits, evaluation["correct"]);
  ASSERT_EQ(shown["review"]["mistakes"].size(), 20 - hits);
  EXPECT_EQ(shown["review"]["mistakes"][0]["preview"]["planes"].get<std::string>().size(), 344);  // 16 × 16 bytes.
  EXPECT_THAT(read("run/report.html"), Not(::testing::ContainsRegex("(src|href)=")));
}

TEST_F(Reports, ShowMetricsThatOnlyEvaluationsHave) {
  run("run", recipe({"train.duration=3 steps", "data.limit.eval=2"}, "pairs.yaml"));
  const Json shown = data_in("run/report.html")["runs"][0];
  EXPECT_EQ(shown["metrics"], Json({"loss", "perplexity", "accuracy", "bleu", "chrf"}));
  EXPECT_EQ(shown["outcome"]["chrf"], metrics("run").back()["chrf"]);
}

TEST_F(Reports, LeadWithTheMetricThatChoseTheCheckpoint) {
  run("run", recipe({"checkpoint.best=macro_f1"}));
  EXPECT_EQ(data_in("run/report.html")["rank_by"], "macro_f1");
}

TEST_F(Reports, RanksFindTheSameMistakes) {
  const Words settings{"model.norm=group", "train={duration: 1 step, threads: 1, eval_batch_size: 3}"};
  run("one", settings);
  ASSERT_EQ(stoker(Words{"train", "images.yaml", "--out", "three", "parallel.data=3"} + settings).status, 0);
  const auto mistakes = [](const fs::path& folder) {
    std::map<int64_t, Json> found;
    const Json review = Json::parse(read(folder / "review.json"));
    for (const Json& one : review["mistakes"]) found[one["sample"]] = {one["label"], one["guess"]};
    return found;
  };
  EXPECT_EQ(mistakes("three"), mistakes("one"));
  EXPECT_GT(mistakes("one").size(), 5);
}

TEST_F(Reports, NamesStayText) {
  const std::string markup = "</script><b>";
  const std::string folder = "<!--<script><b>\xff";
  run(folder);
  run("=1+1", {"optimizer.lr=0.01"});
  Json review = Json::parse(read("=1+1/review.json"));
  review["classes"][0] = markup;
  write("=1+1/review.json", review.dump());
  ASSERT_EQ(stoker({"report", folder, "=1+1"}).status, 0);
  EXPECT_THAT(read("report.html"), ::testing::AllOf(Not(HasSubstr("<b>")), Not(HasSubstr("innerHTML"))));
  EXPECT_THAT(data_in("report.html").dump(), mentions(markup, "<!--<script><b>", "=1+1"));

  const report::SweepLog sweep{
      .keys = {"=key"}, .trials = {{"=1+1", {{"=key", "@a,\"b\""}}}, {markup, {{"=key", "-0.5"}}, "failed", " +1\n"}}};
  EXPECT_EQ(sweep.results_csv("."),
            "trial,status,'=key,error\n'=1+1,pending,\"'@a,\"\"b\"\"\",\n</script><b>,failed,-0.5,\"' +1\n\"\n");
}

TEST(Curves, KeepTheMeanThePeakAndTheEndInBoundedMemory) {
  report::Curve curve(50);
  for (int step = 1; step <= 65536; ++step)
    curve.add({{"step", step}, {"loss", step % 2}, {"peak_memory_bytes", step == 777 ? 9 : 1}},
              {"step", "loss", "peak_memory_bytes"});
  const Json columns = curve.json();
  EXPECT_EQ(columns["step"].size(), 64);
  EXPECT_EQ(columns["step"].back(), 65536);
  EXPECT_THAT(columns["loss"], ::testing::Each(0.5));
  EXPECT_EQ(columns["peak_memory_bytes"][0], 9);
}

TEST_F(Reports, AnUnfinishedLineIsLeftOutAndADamagedOneNamed) {
  run("run");
  const std::string lines = read("run/metrics.jsonl");
  write("run/metrics.jsonl", lines + R"({"split":"tr)");
  report::write_page({"run"}, "page.html");
  EXPECT_EQ(data_in("page.html")["runs"][0]["evaluations"]["step"], Json({4, 8, 12}));
  write("run/metrics.jsonl", "oops\n" + lines);
  EXPECT_THAT([] { report::write_page({"run"}, "page.html"); }, is_refused("metrics.jsonl:1"));
  EXPECT_THAT([] { report::write_page({"data"}, "page.html"); }, is_refused("data is not a run or a sweep"));
}

}  // namespace
}  // namespace stoker::test
