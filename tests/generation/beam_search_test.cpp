#include "stoker/generation/beam_search.h"

#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

/// Of 4 tokens, 0 ends a sentence. Its logits are a hash of the sentence's number and all that was written.
class Scripted final : public Decoder {
 public:
  static at::Tensor logits(Random history) {
    return at::tensor({history.normal(0), history.normal(1), history.normal(2), history.normal(3)}, at::kDouble);
  }

  at::Tensor advance(const Step& step) override {
    std::vector<Random> histories;
    Tensors rows;
    for (int64_t row = 0; row < step.tokens.numel(); ++row) {
      const Random before = histories_.empty() ? Random(row) : histories_.at(step.parents[row].item<int64_t>());
      rows.push_back(logits(histories.emplace_back(before.fork(step.tokens[row].item<int64_t>()))));
    }
    histories_ = histories;
    return at::stack(rows);
  }

 private:
  std::vector<Random> histories_;
};

/// By trying everything that the tokens 1 and 2 can spell.
void keep_best(Random history, const Hypothesis& so_far, size_t limit, double penalty, Hypothesis& best) {
  const at::Tensor next = Scripted::logits(history).log_softmax(0);
  const double score = (so_far.score + next[0].item<double>()) / std::pow(so_far.tokens.size() + 1, penalty);
  if (!so_far.tokens.empty() && score > best.score) best = {so_far.tokens, score};
  for (int32_t token = 1; token <= 2 && so_far.tokens.size() < limit; ++token) {
    Hypothesis longer{so_far.tokens, so_far.score + next[token].item<double>()};
    longer.tokens.push_back(token);
    keep_best(history.fork(token), longer, limit, penalty, best);
  }
}

TEST(BeamSearch, AWideBeamFindsTheBestOfAll) {
  const std::vector<int64_t> limits{4, 1, 3, 5, 2, 5};
  for (const double penalty : {0.0, 0.6, 2.0}) {
    Scripted decoder;
    const std::vector<Hypothesis> found = beam_search(decoder, limits, {64, penalty, 0, {3}});
    for (size_t i = 0; i < limits.size(); ++i) {
      Hypothesis best{.score = -HUGE_VAL};
      keep_best(Random(i).fork(0), {}, limits[i], penalty, best);
      EXPECT_EQ(found[i].tokens, best.tokens);
      EXPECT_NEAR(found[i].score, best.score, 1e-12);
    }
  }
}

TEST(BeamSearch, ABeamOfOneIsGreedy) {
  Scripted decoder;
  for (uint64_t i = 0; const Hypothesis& found : beam_search(decoder, std::vector<int64_t>(20, 99), {})) {
    std::vector<int32_t> expected;
    for (Random history = Random(i++).fork(0);; history = history.fork(expected.back())) {
      const at::Tensor logits = Scripted::logits(history);
      if (expected.empty()) logits[0] = -HUGE_VAL;
      if (logits.argmax().item<int32_t>() == 0) break;
      expected.push_back(logits.argmax().item<int32_t>());
    }
    EXPECT_EQ(found.tokens, expected);
  }
}

}  // namespace
}  // namespace stoker::test
