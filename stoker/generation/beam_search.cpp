#include "stoker/generation/beam_search.h"

#include <algorithm>
#include <cmath>

#include "stoker/runtime/tensors.h"

namespace stoker {
namespace {

/// The candidates for each row's next token, on the CPU: the most likely tokens other than the end, and the end's
/// score.
struct Continuations {
  at::Tensor tokens;
  at::Tensor scores;
  at::Tensor end_scores;

  Continuations(const at::Tensor& logits, const BeamSearchOptions& search) {
    const at::Tensor all = logits.log_softmax(1, at::promote_types(logits.scalar_type(), at::kFloat));
    const at::Tensor end = all.narrow(1, search.end, 1).to(at::kDouble, false, /*copy=*/true);
    all.select(1, search.end).fill_(-HUGE_VAL);
    all.index_fill_(1, upload(at::tensor(search.banned, at::kLong), all.device()), -HUGE_VAL);
    const int64_t count = std::min(search.beam, all.size(1) - 1 - std::ssize(search.banned));
    const auto [best, places] = all.topk(count, 1);
    // Everything comes back in one copy, so that the host waits for a GPU only once for each token.
    const at::Tensor columns = at::cat({end, best.to(at::kDouble), places.to(at::kDouble)}, 1).cpu();
    end_scores = columns.select(1, 0);
    scores = columns.narrow(1, 1, count);
    tokens = columns.narrow(1, 1 + count, count).to(at::kLong);
  }
};

/// The search for one sentence.
class Beam {
 public:
  struct Candidate {
    double score;
    int64_t row;
    int32_t token;
  };

  Beam(const BeamSearchOptions& search, int64_t limit) : search_(search), limit_(limit) {}

  /// Extends this sentence's hypotheses, which are the rows from `first` on, and returns those that continue.
  std::vector<Candidate> advance(const Continuations& next, int64_t first) {
    std::vector<Candidate> kept;
    std::vector<Hypothesis> extended;
    for (int64_t rank = 0; const Candidate& candidate : ranked(next, first)) {
      const Hypothesis& parent = open_[static_cast<size_t>(candidate.row - first)];
      if (candidate.token == search_.end) {
        if (rank < search_.beam) finish(parent, candidate.score);
      } else if (std::ssize(kept) < search_.beam) {
        kept.push_back(candidate);
        extended.emplace_back(parent.tokens, candidate.score).tokens.push_back(candidate.token);
      }
      ++rank;
    }
    open_ = finished_ < search_.beam ? std::move(extended) : std::vector<Hypothesis>();
    kept.resize(open_.size());
    return kept;
  }

  const Hypothesis& best() const { return best_; }

 private:
  std::vector<Candidate> ranked(const Continuations& next, int64_t first) const {
    const auto tokens = next.tokens.accessor<int64_t, 2>();
    const auto scores = next.scores.accessor<double, 2>();
    std::vector<Candidate> candidates;
    for (int64_t row = first; const Hypothesis& hypothesis : open_) {
      const auto add = [&](double score, int64_t token) {
        candidates.push_back(
            {std::isnan(score) ? -HUGE_VAL : hypothesis.score + score, row, static_cast<int32_t>(token)});
      };
      if (!hypothesis.tokens.empty()) add(next.end_scores.accessor<double, 1>()[row], search_.end);
      for (int64_t i = 0; i < tokens.size(1) && std::ssize(hypothesis.tokens) < limit_; ++i)
        add(scores[row][i], tokens[row][i]);
      ++row;
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
    return candidates;
  }

  void finish(const Hypothesis& hypothesis, double log_probability) {
    const double score = log_probability / std::pow(hypothesis.tokens.size() + 1, search_.length_penalty);
    if (finished_++ == 0 || score > best_.score) best_ = {hypothesis.tokens, score};
  }

  const BeamSearchOptions& search_;
  int64_t limit_;
  std::vector<Hypothesis> open_{1};
  int64_t finished_ = 0;
  Hypothesis best_;
};

}  // namespace

std::vector<Hypothesis> beam_search(Decoder& decoder, const std::vector<int64_t>& limits,
                                    const BeamSearchOptions& search) {
  std::vector<Beam> beams;
  beams.reserve(limits.size());
  for (const int64_t limit : limits) beams.emplace_back(search, limit);

  Decoder::Step step{.tokens = at::full({std::ssize(limits)}, search.end, at::kLong),
                     .offsets = at::arange(std::ssize(limits) + 1, at::kLong)};
  while (step.tokens.numel() > 0) {
    const Continuations next(decoder.advance(step), search);
    std::vector<int64_t> tokens;
    std::vector<int64_t> parents;
    std::vector<int64_t> offsets{0};
    for (size_t i = 0; i < beams.size(); ++i) {
      for (const Beam::Candidate& kept : beams[i].advance(next, step.offsets.data_ptr<int64_t>()[i])) {
        tokens.push_back(kept.token);
        parents.push_back(kept.row);
      }
      offsets.push_back(std::ssize(tokens));
    }
    step = {at::tensor(tokens, at::kLong), at::tensor(parents, at::kLong), at::tensor(offsets, at::kLong)};
  }

  std::vector<Hypothesis> best;
  best.reserve(beams.size());
  for (const Beam& beam : beams) best.push_back(beam.best());
  return best;
}

}  // namespace stoker
