#include <torch/autograd.h>

#include "stoker/kernels/precision.h"
#include "stoker/tasks/class_counts.h"
#include "stoker/tasks/encoder_queries.h"
#include "stoker/tasks/evaluator.h"
#include "stoker/tasks/objective.h"
#include "stoker/tasks/text_tasks.h"
#include "stoker/tasks/whole_batch_task.h"

namespace stoker {
namespace {

/// Returns int64 [N, texts] with a hash of each text's tokens, by which equal texts are recognised. It has 48 bits.
at::Tensor hash_texts(const Batch& batch) {
  const auto ids = batch.on_host("ids").accessor<int64_t, 2>();
  const auto lengths = batch.on_host("text_lengths").accessor<int64_t, 2>();
  at::Tensor hashes = at::empty(lengths.sizes(), at::kLong);
  for (int64_t sample = 0; sample < lengths.size(0); ++sample) {
    for (int64_t text = 0, place = 0; text < lengths.size(1); ++text) {
      Random hash(0);
      for (int64_t token = 0; token < lengths[sample][text]; ++token) hash = hash.fork(ids[sample][place++]);
      hashes.accessor<int64_t, 2>()[sample][text] = static_cast<int64_t>(hash.bits(0) >> 16);
    }
  }
  return hashes;
}

/// N queries, each of which is to find its own match among the candidates: the N matches, followed by any N negatives.
class Retrieval {
 public:
  /// What some queries have found. Each member has an entry for each of them.
  struct Results {
    at::Tensor losses;
    at::Tensor ranks;  ///< How many other candidates are at least as similar as the match.
    at::Tensor best;   ///< The most similar candidate, or -1 if that is the match.
  };

  /// Reads the rows of `pack`. Everything stays on their device, so the host never waits for a GPU.
  Retrieval(const at::Tensor& features, int64_t texts, double scale) : scale_(scale) {
    const at::Tensor rows = features.unflatten(1, {texts, -1});
    vectors_ = rows.slice(2, 0, -2).contiguous();
    const Tensors halves = rows.detach().slice(2, -2).to(at::kLong).unbind(2);
    hashes_ = halves[0] * kHalfAHash + halves[1];
    candidates_ = hashes_.slice(1, 1).t().flatten();
    const auto [sorted, order] = candidates_.sort(/*stable=*/true, 0, /*descending=*/false);
    const at::Tensor repeats =
        at::cat({sorted.new_zeros({1}, at::kBool), sorted.slice(0, 1).eq(sorted.slice(0, 0, -1))});
    is_repeated_ = repeats.index_select(0, order.argsort());
  }

  /// Returns [N, texts × (H + 2)], with each hash in two halves that float32 holds exactly.
  static at::Tensor pack(const at::Tensor& vectors, const at::Tensor& hashes) {
    const at::Tensor halves = at::stack({hashes.div(kHalfAHash, "floor"), hashes % kHalfAHash}, 2).to(at::kDouble);
    return at::cat({vectors, move_to(halves, vectors.options())}, 2).flatten(1);
  }

  const at::Tensor& vectors() const { return vectors_; }

  Results search(Range queries) const {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const at::Tensor units = vectors_ * vectors_.square().sum(2, /*keepdim=*/true).clamp_min(1e-24).rsqrt();
    const at::Tensor own = slice(units, queries);
    const at::Tensor match = scale_ * (own.select(1, 0) * own.select(1, 1)).sum(1, /*keepdim=*/true);
    const at::Tensor others = scale_ * at::mm(own.select(1, 0), units.slice(1, 1).transpose(0, 1).flatten(0, 1).t()) +
                              is_no_rival(queries).to(units.dtype()) * -1e30;
    const at::Tensor all = at::cat({match, others}, 1);
    const at::Tensor is_nearer = others.detach().ge(match.detach());
    return {-all.log_softmax(1).select(1, 0), is_nearer.sum(1).to(units.dtype()), all.detach().argmax(1) - 1};
  }

  /// Searches for all queries, a few at a time to bound the memory. `visit` gets each part's results.
  Results search_all(const std::function<void(const Results&)>& visit = [](const Results& /*some*/) {}) const {
    constexpr int64_t kQueriesAtOnce = 512;
    std::array<Tensors, 3> parts;
    for (int64_t first = 0; first < vectors_.size(0); first += kQueriesAtOnce) {
      const Results some = search({first, std::min(vectors_.size(0), first + kQueriesAtOnce)});
      visit(some);
      for (size_t i = 0; const at::Tensor& part : {some.losses, some.ranks, some.best})
        parts.at(i++).push_back(part.detach());
    }
    return {at::cat(parts[0]), at::cat(parts[1]), at::cat(parts[2])};
  }

 private:
  static constexpr int64_t kHalfAHash = 1 << 24;

  /// Returns [queries, candidates]. A candidate is no rival if it has the text of the query or of its match, if it is
  /// the match of an equal query, or if it repeats an earlier candidate.
  at::Tensor is_no_rival(Range queries) const {
    const at::Tensor own = slice(hashes_, queries);
    at::Tensor hidden = is_repeated_ | own.slice(1, 0, 1).eq(candidates_) | own.slice(1, 1, 2).eq(candidates_);
    hidden.slice(1, 0, hashes_.size(0)).bitwise_or_(own.slice(1, 0, 1).eq(hashes_.select(1, 0)));
    return hidden;
  }

  at::Tensor vectors_;
  at::Tensor hashes_;
  at::Tensor candidates_;
  at::Tensor is_repeated_;
  double scale_;
};

/// The loss of Henderson et al. (2017), which sentence-transformers calls `MultipleNegativesRankingLoss`. The
/// statistics are the numbers of tokens and of queries whose match comes first, and the sum of the reciprocal ranks. In
/// training a query searches the global batch, and in an evaluation the whole split.
// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class TextEmbedding final : public Task, public WholeBatchTask, public TaskEvaluator, public TextPredictor {
 public:
  TextEmbedding(TextSchema text, double scale) : text_(std::move(text)), scale_(scale) {}

  std::vector<double> denominators(const Batch& batch) const override { return {static_cast<double>(batch.size())}; }

  Tensors inputs(const Batch& batch) const override { return PackedTokens::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor vectors = vectors_in(outputs);
    const at::Tensor tokens = batch["lengths"].sum(0, /*keepdim=*/true, vectors.scalar_type());
    if (!batch.has(kShared)) {
      const Retrieval::Results found =
          Retrieval(features(outputs, batch), text_.segments, scale_).search({0, batch.size()});
      return {{found.losses.sum()}, at::cat({tokens, count(found.ranks)})};
    }
    // The second term is 0, and gives the vectors their gradients from the whole batch.
    const at::Tensor& shared = batch[kShared];
    const at::Tensor loss =
        shared.select(1, 0).sum() + ((vectors - vectors.detach()).flatten(1) * shared.slice(1, 2)).sum();
    return {{loss}, at::cat({tokens, count(shared.select(1, 1))})};
  }

  Metrics metrics(const Totals& totals) const override {
    return {{"loss", totals.loss()},
            {"recall_at_1", totals.mean_of(totals.statistic(1), 0)},
            {"mrr", totals.mean_of(totals.statistic(2), 0)},
            {"tokens", std::llround(totals.statistic(0))}};
  }

  at::Tensor features(const Tensors& outputs, const Batch& batch) const override {
    return Retrieval::pack(vectors_in(outputs), hash_texts(batch));
  }

  /// Returns each sample's loss and rank, followed by the gradient of the batch's loss with respect to its vectors.
  at::Tensor share(const at::Tensor& features) const override {
    const Retrieval retrieval(features, text_.segments, scale_);
    const at::AutoGradMode tracks(true);
    const at::Tensor& vectors = retrieval.vectors().requires_grad_();
    const Retrieval::Results found =
        retrieval.search_all([](const Retrieval::Results& some) { some.losses.sum().backward(); });
    return at::cat({found.losses.unsqueeze(1), found.ranks.unsqueeze(1), vectors.grad().flatten(1)}, 1);
  }

  at::Tensor eval_step(const Tensors& outputs, const Batch& batch) const override {
    return features(outputs, batch).to(at::kFloat);
  }

  void complete(Totals& totals, const at::Tensor& per_sample) const override {
    const Retrieval::Results found = Retrieval(per_sample, text_.segments, scale_).search_all();
    const std::vector<double> counts = to_doubles(count(found.ranks.to(at::kDouble)));
    totals.losses = to_doubles(found.losses.sum(at::kDouble));
    totals.statistics = {totals.statistic(0), counts[0], counts[1]};
  }

  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    const Retrieval::Results found = Retrieval(per_sample, text_.segments, scale_).search_all();
    Json mistakes = Json::array();
    for (const int64_t sample : worst_samples(found.ranks * found.best.ge(0))) {
      const auto best = found.best[sample].item<int64_t>();
      const Json preview = dataset.preview(sample);
      mistakes.push_back(
          {{"sample", sample},
           {"expected", preview.at("texts").at(1)},
           {"guessed",
            dataset.preview(best % dataset.size()).at("texts").at(static_cast<size_t>(1 + best / dataset.size()))},
           {"preview", {{"text", preview["texts"][0]}, {"place", preview.at("place")}}}});
    }
    return {{"mistakes", mistakes}};
  }

  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override {
    options.refuse_beam();
    if (options.top_k > 1) throw InputError("--top-k is for classifiers, and this model makes embeddings");
    std::vector<Json> answers;
    if (queries.empty()) return answers;
    for (const at::Tensor& vector : run_encoder(model, encode_queries(queries, text_, 1), options).cpu().unbind()) {
      std::vector<double> values = to_doubles(vector);
      // Printing all the digits of a float64 would double the size of the answer.
      for (double& value : values) value = std::strtod(fmt::format("{}", static_cast<float>(value)).c_str(), nullptr);
      answers.push_back({{"embedding", values}});
    }
    return answers;
  }

 private:
  at::Tensor vectors_in(const Tensors& outputs) const {
    const at::Tensor vectors = kernels::to_fp32(outputs.at(0));
    return vectors.view({vectors.size(0) / text_.segments, text_.segments, vectors.size(1)});
  }

  static at::Tensor count(const at::Tensor& ranks) {
    return at::stack({ranks.eq(0).sum(0, /*keepdim=*/false, ranks.scalar_type()), (ranks + 1).reciprocal().sum(0)});
  }

  TextSchema text_;
  double scale_;
};

}  // namespace

std::unique_ptr<Task> TextEmbeddingOptions::build(const Task::Context& context) const {
  TextSchema text = TextSchema::from(context.schema);
  expect_target(context.schema, target(), "text_table");
  return std::make_unique<TextEmbedding>(std::move(text), scale);
}

}  // namespace stoker
