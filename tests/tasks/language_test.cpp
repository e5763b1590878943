#include <cmath>

#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/data/text/sequence_batch.h"
#include "stoker/trainer/setup.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

using LanguageModels = WithRecipes;

/// Rows are shared within a micro-batch, so with one sample in each there is nothing to share but a pair's prompt.
TEST_F(LanguageModels, SharedPrefixesChangeOnlyTheRounding) {
  const Words exact{"train={precision: fp64, duration: 2 steps, eval_every: never}"};
  for (const Words& optimizer : {Words(), Words{"optimizer={type: thor, lr: 0.05, damping: 1, eps: 1e-3}"}}) {
    fs::remove_all("runs");
    run("runs/together", recipe(exact + optimizer, "chat.yaml"));
    run("runs/alone", recipe(exact + optimizer + Words{"train.micro_batch_size=1"}, "chat.yaml"));
    EXPECT_LT(distance(flatten(saved("runs/together")), flatten(saved("runs/alone"))), 1e-12);
  }
  const stoker::Setup setup(recipe({}, "chat.yaml"));
  const Tensors inputs = setup.task->inputs(setup.data->for_training()->load(BatchPlan{24, 6}.slots(0)));
  nn::ForwardContext context;
  EXPECT_LT(setup.model->prepare(inputs, context).at(0).numel(), inputs.at(0).numel() - 10);
}

TEST_F(LanguageModels, DropoutIsTheSameInAnyMicroBatchesWhenASampleHasSeveralSequences) {
  const Words exact{"train={precision: fp64, duration: 2 steps, eval_every: never}", "lora.dropout=0.3"};
  run("together", recipe(exact, "preference.yaml"));
  run("alone", recipe(exact + Words{"train.micro_batch_size=1"}, "preference.yaml"));
  run("without", recipe(exact + Words{"lora.dropout=0"}, "preference.yaml"));
  EXPECT_LT(distance(flatten(saved("together")), flatten(saved("alone"))), 1e-12);
  EXPECT_GT(distance(flatten(saved("together")), flatten(saved("without"))), 1e-6);
}

TEST_F(LanguageModels, ThePreferenceLossIsItsFormula) {
  const Words exact{"train.precision=fp64", "task.beta=0.7", "optimizer.lr=1"};
  stoker::Setup setup(recipe(exact, "preference.yaml"));
  const Batch batch = setup.data->for_training()->load(BatchPlan{24, 3}.slots(0));
  // Returns log p(chosen) - log p(rejected) for each pair, from the logits of each sequence alone.
  const auto log_odds = [&] {
    const at::Tensor odds = at::zeros({3}, at::kDouble);
    const PackedSequences all = PackedSequences::from(batch);
    for (int64_t row = 0; row < all.labels.numel(); ++row) {
      const auto last = all.output_rows[row].item<int64_t>();
      const int64_t length = all.positions[last].item<int64_t>() + 1;
      const PackedSequences one{all.ids.narrow(0, last + 1 - length, length), at::arange(length),
                                at::tensor({int64_t{0}, length})};
      const int64_t sequence = all.offsets.le(last).sum().item<int64_t>() - 1;
      odds[sequence / 2] += (sequence % 2 == 0 ? 1 : -1) *
                            setup.model->forward(one.tensors()).at(0)[-1].detach().log_softmax(0)[all.labels[row]];
    }
    return odds;
  };
  const at::Tensor reference = log_odds();
  EXPECT_NEAR(setup.engine.total(setup.engine.train(batch, 0, 0.3)).loss(), std::numbers::ln2, 1e-12);
  const Metrics scored = setup.task->metrics(setup.engine.total(setup.engine.evaluate(batch)));
  const at::Tensor margins = 0.7 * (log_odds() - reference);
  EXPECT_NEAR(scored["loss"], -at::log_sigmoid(margins).mean().item<double>(), 1e-12);
  EXPECT_NEAR(scored["margin"], margins.mean().item<double>(), 1e-12);
  EXPECT_EQ(scored["accuracy"], 1);
}

TEST_F(LanguageModels, PreferencesAndExamplesAreThoseOfOneProcessOnASplitLayoutAndResume) {
  const Words settings{
      "train={duration: 3 steps, eval_every: 3 steps, precision: fp64, micro_batch_size: 2, recompute: all}",
      "model={family: qwen3, hidden: 30, heads: 6, kv_heads: 3, head_size: 6, tied: false, max_positions: 32}",
      "data={limit: {eval: 5}, max_length: 32}",
      "task.examples=2",
      "checkpoint={every: 1 step, keep: all}",
      "lora.dropout=0.2"};
  run("one", recipe(settings, "preference.yaml"), "0 steps");
  run("one", recipe(settings, "preference.yaml"));
  launch("many", settings + Words{"parallel={data: 2, zero: 3, pipeline: 2, tensor: 2}"}, "preference.yaml");
  expect_same_training("many", "one", 3, 1e-9);
  const auto examples = [](const char* folder) {
    return select_checkpoint(folder).state()["evaluation"]["review"]["examples"];
  };
  EXPECT_EQ(examples("many"), examples("one"));
  EXPECT_EQ(examples("one").size(), 2);

  run("broken", recipe(settings, "preference.yaml"), "2 steps");
  run("broken", recipe(settings, "preference.yaml"));
  EXPECT_TRUE(flatten(saved("broken")).equal(flatten(saved("one"))));
}

/// The tokenizer has no chat template here, so the run and its exports must carry the default one.
TEST_F(LanguageModels, AnswerWhatTheyLearnedInPredictChatAndTheirExport) {
  write("bpe/tokenizer_config.json", R"({"eos_token": "<|endoftext|>"})");
  write("chats.jsonl", R"({"messages": [{"role": "user", "content": "1"}, {"role": "assistant", "content": "é\n2"},
                                        {"role": "user", "content": "3"}, {"role": "assistant", "content": "again"}]}
                          {"prompt": "3", "completion": "4"})");
  run("run", recipe({"optimizer={type: adam, lr: 0.01}",
                     "train={duration: 60 steps, batch_size: 2, eval_every: 60 steps, log_every: never}",
                     "checkpoint.every=60 steps", "task.examples=2"},
                    "chat.yaml"));
  EXPECT_EQ(select_checkpoint("run").state()["evaluation"]["review"]["examples"][1],
            Json({{"prompt", "3"}, {"answer", "4"}, {"reference", "4"}}));
  EXPECT_EQ(stoker({"export", "run", "mine", "--type", "bf16"}).status, 0);
  EXPECT_EQ(stoker({"export", "run", "mine", "--format", "gguf", "--type", "q8_0"}).output, "mine/model.gguf\n");
  EXPECT_THAT(read("mine/model.gguf"), mentions("GGUF", "Assistant:"));

  write("lines.txt", "1\n3\n");
  EXPECT_EQ(stoker({"predict", "run", "lines.txt"}).output, "é\\n2\n4\n");
  EXPECT_EQ(
      Json::parse(
          split(stoker({"predict", "mine", "lines.txt", "--json", "--max-tokens", "9"}).output, '\n').front())["text"],
      "é\n2");
  EXPECT_EQ(stoker({"predict", "run", "chats.jsonl"}).output, "again\n4\n");
  write("questions.csv", "id,question\n1,3\n");
  EXPECT_EQ(stoker({"predict", "run", "questions.csv", "--text", "question"}).output, "4\n");
  EXPECT_THAT(stoker({"predict", "run", "questions.csv"}).errors, mentions("questions.csv:", "--text"));
  write("long.txt", "1\n" + std::string(5000, '7') + "\n3\n");
  const auto partly = stoker({"predict", "run", "long.txt"});
  EXPECT_EQ(partly.output, "é\\n2\n\n4\n");
  EXPECT_THAT(partly.errors, mentions("long.txt:2", "shorten it"));
  EXPECT_EQ(partly.status, 2);
  write("talk.txt", "1\n3\n/clear\n3\n");
  EXPECT_EQ(stoker({"chat", "mine"}, {"sh", "-c", R"("$0" "$@" < talk.txt)"}).output, "é\n2\nagain\n4\n");
  EXPECT_THAT(stoker({"predict", "run", "lines.txt", "--beam", "2"}).errors, mentions("not for language models"));
}

TEST_F(LanguageModels, AModelThatWasTrainedOnPlainTextContinuesItInItsExportToo) {
  write("lines.txt", "1234567890123456789\n");
  run("run", recipe({"data=null", "data={type: text_corpus, vocab: bpe, train: lines.txt, max_length: 8}",
                     "train={duration: 1 step, batch_size: 2, eval_every: never}"},
                    "chat.yaml"));
  EXPECT_EQ(stoker({"export", "run", "mine"}).status, 0);
  for (const char* model : {"run", "mine"})
    EXPECT_THAT(stoker({"predict", model, "lines.txt", "--system", "a"}).errors, mentions("trained on conversations"));
}

TEST_F(LanguageModels, AConfigThatCannotBeHonouredIsRefusedByName) {
  for (
      const auto& [config, key] : std::vector<std::pair<std::string, std::string>>{
          {R"("model_type": "llama", "hidden_act": "gelu")", "hidden_act"},
          {R"("model_type": "llama", "rope_scaling": {"type": "dynamic", "factor": 2})", "rope_type"},
          {R"("model_type": "mistral", "quantization_config": {})", "quantization_config"},
          {R"("model_type": "qwen2", "use_sliding_window": true, "layer_types": ["sliding_attention", "full_attention"])",
           "layer_types"},
          {R"("model_type": "gpt2", "scale_attn_by_inverse_layer_idx": true)", "scale_attn_by_inverse_layer_idx"}}) {
    write("model/config.json", "{" + config + "}");
    EXPECT_THAT([] { recipe({"model=auto", "init.from=model"}, "chat.yaml"); }, is_refused("config.json", key));
  }
}

}  // namespace
}  // namespace stoker::test
