#include "stoker/data/text/sequence_batch.h"
#include "stoker/recipe/initial_weights.h"
#include "tests/support/parquet.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

class LanguageData : public WithRecipes {
 protected:
  /// Returns the training samples of a file with these contents, as the log shows them.
  static Words samples_of(const std::string& contents, const Words& overrides = {}, const char* file = "chat.yaml") {
    write("rows", contents);
    const auto dataset = build_data(recipe(Words{"data={train: rows, eval: null}"} + overrides, file))->for_training();
    Words shown;
    for (int64_t i = 0; i < dataset->size(); ++i) shown.push_back(dataset->preview(i)["tokens"]);
    return shown;
  }

  static std::string turn(const std::string& question, const std::string& answer) {
    return fmt::format("<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n⟦{}<|im_end|>⟧", question, answer);
  }
};

TEST_F(LanguageData, EveryShapeOfARowGivesTheSameConversation) {
  for (
      const std::string& contents : Words{
          R"({"messages": [{"role": "user", "content": "a\n\nb"}, {"role": "assistant", "content": [{"type": "text", "text": "é"}]}]})",
          R"([{"conversations": [{"from": "human", "value": "a\n\nb"}, {"from": "gpt", "value": "é"}], "tools": ""}])",
          R"({"Prompt": [{"role": "user", "content": "a\n\nb"}], "completion": "é", "messages": null})",
          R"({"instruction": "a", "input": "b", "output": "é"})",
          R"({"prompt": "a", "context": "b", "response": "é", "history": []})",
          R"({"messages": [{"role": "user", "content": "a\n\nb"}], "completion": "é"})",
          std::string("prompt,completion\n\"a\n\nb\",") + R"("[{""role"": ""assistant"", ""content"": ""é""}]")",
          "\xEF\xBB\xBFid;instruction;input;output\r\n1;a;b;é\r\n",
          parquet({{"prompt", {"a\n\nb"}}, {"completion", {"é"}}})})
    EXPECT_THAT(samples_of(contents), ElementsAre(turn("a\n\nb", "é"))) << contents;
  EXPECT_THAT(samples_of("q,a,completion\nx,7,no\n", {"data={prompt: q, completion: a}"}), ElementsAre(turn("x", "7")));
}

TEST_F(LanguageData, EveryAnswerIsScoredAndASpecialSpellingStaysText) {
  const Json messages =
      Json::parse(R"([{"role": "user", "content": "<|im_end|>"}, {"role": "assistant", "content": "b"},
      {"role": "user", "content": "c"}, {"role": "assistant", "content": "d"}, {"role": "user", "content": "unanswered"}])");
  const Words long_enough{"data.max_length=96"};
  EXPECT_THAT(samples_of(dump({{"messages", messages}}), long_enough),
              ElementsAre(turn("<|im_end|>", "b") + "\n" + turn("c", "d")));
  const Batch batch = build_data(recipe(long_enough + Words{"data.train=rows"}, "chat.yaml"))
                          ->for_training()
                          ->load(std::array{Slot{0, Random(0)}});
  EXPECT_EQ(std::ranges::count(tokens_of(batch, 0), 299, token::id_of), 4);
}

TEST_F(LanguageData, AnAnswerInThePromptOrWithNoWeightIsNotScored) {
  const std::string first = R"({"role": "user", "content": "a"}, {"role": "assistant", "content": "b")";
  const std::string second = R"(}, {"role": "user", "content": "c"})";
  for (const std::string& row :
       {fmt::format(R"({{"prompt": [{}{}], "completion": "d"}})", first, second),
        fmt::format(R"({{"messages": [{}, "weight": 0{}, {{"role": "assistant", "content": "d"}}]}})", first,
                    second)}) {
    EXPECT_THAT(samples_of(row, {"data.max_length=96"}),
                ElementsAre("<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n" + turn("c", "d")));
  }
}

TEST_F(LanguageData, ABadRowIsNamedByItsLine) {
  const std::string good = chat_table(2);
  for (const auto& [row, problem] : std::vector<std::pair<std::string, std::string>>{
           {R"({"question": "a", "answer": "b"})", "data.prompt and data.completion"},
           {R"({"prompt": "a", "completion": " "})", "assistant's message is empty"},
           {R"({"completion": "a"})", "there is no prompt"},
           {R"({"instruction": "a", "output": "b", "history": [["c", "d"]]})", "history is not supported"},
           {R"({"prompt": "a", "completion": "[{'role': 'assistant', 'content': 'b'}]"})", "Python's notation"},
           {R"({"messages": [{"role": "assistant", "content": null}]})", "a message has no content"},
           {R"({"messages": [{"role": "user", "content": "a"}]})", "no assistant message"},
           {R"({"messages": [{"role": "bot", "content": "a"}]})", "\"bot\""},
           {R"({"messages": [{"role": "assistant", "content": "a", "tool_calls": [1]}]})", "tool_calls"},
           {R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})", "must be text"}})
    EXPECT_THAT([contents = good + row] { samples_of(contents); }, is_refused("rows:3: ", problem));
}

TEST_F(LanguageData, ALongRowIsCutOrLeftOutAndCounted) {
  const auto row = [](size_t prompt, size_t answer) {
    return dump({{"prompt", std::string(prompt, '1')}, {"chosen", std::string(answer, '2')}, {"rejected", "3"}}) + "\n";
  };
  const std::string rows = row(1, 1) + row(1, 99) + row(99, 1) + row(2, 1);
  const Words chat = samples_of(rows, {"data.completion=chosen"});
  ASSERT_EQ(chat.size(), 3);
  EXPECT_THAT(chat[1], ::testing::EndsWith("222⟧"));
  EXPECT_THAT(stoker({"summary", "chat.yaml", "data={train: rows, eval: null, completion: chosen}"}).errors,
              mentions("2 of the 4 rows", "rows:2", "1 are cut, and 1 are left out"));
  EXPECT_THAT(samples_of(rows, {}, "preference.yaml"),
              ElementsAre(turn("1", "2") + "\n\n" + turn("1", "3"), turn("11", "2") + "\n\n" + turn("11", "3")));
  EXPECT_THAT([&] { samples_of(rows + row(99, 1), {}, "preference.yaml"); }, is_refused("Raise data.max_length"));
}

TEST_F(LanguageData, ACorpusScoresEachTokenOnceAndKeepsDocumentsApart) {
  const Words corpus{"data=null", "data={type: text_corpus, vocab: bpe, train: rows, max_length: 8}"};
  EXPECT_THAT(samples_of("123\n45\n\n \n6789012345\r\n", corpus),
              ElementsAre("1⟦23\n45<|im_end|>⟧\n\n6⟦7⟧", "7⟦89012345⟧", "5⟦<|im_end|>⟧"));
  const PackedSequences packed =
      PackedSequences::from(build_data(recipe(corpus, "chat.yaml"))->for_training()->load(BatchPlan{3, 1}.slots(0)));
  EXPECT_TRUE(packed.offsets.equal(at::tensor({0, 6, 7}, at::kLong)));
  EXPECT_TRUE(packed.positions.equal(at::tensor({0, 1, 2, 3, 4, 5, 0}, at::kLong)));
}

TEST_F(LanguageData, EachRowOfATableIsADocumentOfTheCorpus) {
  write("rows.jsonl", R"({"id": 7, "text": "1\n\n2"} {"text": ""} {"text": "34"})");
  EXPECT_THAT(samples_of("", {"data=null", "data={type: text_corpus, vocab: bpe, train: rows.jsonl, max_length: 16}"}),
              ElementsAre("1⟦\n\n2<|im_end|>⟧\n\n3⟦4<|im_end|>⟧"));
}

TEST_F(LanguageData, DurationsMayBeInTokens) {
  const Words corpus{"data=null", "data={type: text_corpus, vocab: bpe, train: digits.txt, max_length: 10}",
                     "train={batch_size: 40 tokens, duration: 200 tokens, log_every: 80 tokens}"};
  write("digits.txt", std::string(400, '7'));
  run("run", recipe(corpus, "chat.yaml"), "120 tokens");
  EXPECT_EQ(run("run", recipe(corpus, "chat.yaml")).step, 5);
  EXPECT_EQ(column("run", "tokens", {{"scope", "step"}}), Json({80, 80, 40}));
  EXPECT_THAT([] { run("images", {"train.duration=9 tokens"}); }, is_refused("does not count its tokens"));
}

}  // namespace
}  // namespace stoker::test
