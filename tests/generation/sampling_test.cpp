#include "stoker/generation/sampling.h"

#include "stoker/data/text/sequence_batch.h"
#include "stoker/generation/complete.h"
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

/// Returns how often each token is chosen, over evenly spaced random numbers.
at::Tensor shares_of(const Sampling& sampling, const at::Tensor& logits) {
  constexpr int kDraws = 2000;
  const at::Tensor shares = at::zeros_like(logits);
  for (int i = 0; i < kDraws; ++i) {
    shares.data_ptr<float>()[sampling.choose({logits.data_ptr<float>(), static_cast<size_t>(logits.numel())},
                                             (i + 0.5) / kDraws)] += 1.0F / kDraws;
  }
  return shares;
}

TEST(Sampling, DrawsFromTheTemperedSoftmaxOfTheNucleus) {
  const at::Tensor logits = at::tensor({0.1F, 0.5F, 0.05F, 0.3F, 0.05F}).log() + 3;
  EXPECT_LT(distance(shares_of({0, 1}, logits), at::tensor({0.0F, 1.0F, 0.0F, 0.0F, 0.0F})), 1e-3);
  EXPECT_LT(distance(shares_of({2, 1}, logits), (logits / 2).softmax(0)), 3e-3);
  EXPECT_LT(distance(shares_of({1, 0.85}, logits), at::tensor({0.1F, 0.5F, 0.0F, 0.3F, 0.0F}) / 0.9), 3e-3);
  EXPECT_LT(distance(shares_of({1, 0}, logits), shares_of({0, 1}, logits)), 1e-3);
}

using Completions = WithRecipes;

/// Each token is checked against the logits of a pass over the whole text, without a cache and without other texts.
TEST_F(Completions, AreThoseOfTheModelWithoutACache) {
  for (const char* model :
       {"model={family: qwen3, window: 5, full_layers: 1, tied: false, initializer_range: 0.3}",
        "model={type: gpt2, layers: 2, hidden: 30, heads: 3, max_positions: 64, initializer_range: 0.3}"}) {
    const stoker::Setup setup(recipe({model, "model.max_positions=64"}, "chat.yaml"));
    const at::NoGradGuard no_gradients;
    setup.model->set_training(false);
    const std::vector<Prompt> prompts{
        {{5, 6, 7}, Random(1)}, {std::vector<int32_t>(58, 9), Random(2)}, {{8}, Random(3)}};
    CompletionOptions options{12, {0.8, 0.9}, {}, 290};
    const std::vector<Completion> completions = complete(*setup.model, setup.model->local_runner(), prompts, options);
    for (size_t i = 0; i < prompts.size(); ++i) {
      ASSERT_EQ(completions[i].ids.size(), i == 1 ? 6 : 12);
      std::vector<int64_t> text(prompts[i].ids.begin(), prompts[i].ids.end());
      for (int64_t step = 0; const int32_t id : completions[i].ids) {
        const PackedSequences whole{at::tensor(text), at::arange(std::ssize(text)),
                                    at::tensor({int64_t{0}, std::ssize(text)})};
        const at::Tensor logits = setup.model->forward(whole.tensors()).at(0)[-1];
        EXPECT_EQ(options.sampling.choose({logits.data_ptr<float>(), 290}, prompts[i].random.uniform(step++)), id);
        text.push_back(id);
      }
    }

    options.stop_ids = {completions[0].ids[4]};
    const Completion stopped = complete(*setup.model, setup.model->local_runner(), prompts, options).front();
    EXPECT_TRUE(stopped.has_stopped);
    EXPECT_EQ(stopped.ids,
              std::vector(completions[0].ids.begin(), std::ranges::find(completions[0].ids, options.stop_ids[0])));
  }
}

}  // namespace
}  // namespace stoker::test
