#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::gpu {
namespace {

/// The cross-entropy of a projection, a chunk of rows at a time. The forward pass keeps five numbers for each row, and
/// the backward pass computes the logits again unless there is only one chunk. The inputs are the rows [T, H], the
/// weight and the bias.
class ChunkedCrossEntropy final : public Op {
 public:
  struct Targets {
    at::Tensor labels;
    double smoothing;
    Division classes;
  };

  ChunkedCrossEntropy(Weight weight, Targets targets, int64_t chunk_rows)
      : Op("projected_cross_entropy"),
        weight_(std::move(weight)),
        targets_(std::move(targets)),
        chunk_rows_(chunk_rows) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [labels, smoothing, classes] = targets_;
    const at::Tensor& x = inputs[0];
    const Projection project(weight_, inputs);
    const at::Tensor places = classes.place_of(labels).unsqueeze(1);
    Tensors summaries;
    at::Tensor logits;
    for (const Range rows : chunks(x)) {
      logits.reset();
      logits = project(slice(x, rows));
      summaries.push_back(summarize(logits, slice(places, rows), classes.has(slice(labels, rows))));
    }

    // Each of these is [ranks, T]. A tie between ranks goes to the first, which has the lower classes.
    const Tensors all = all_gather_stacked(at::cat(summaries, 1), classes.group).unbind(1);
    const auto& [peaks, guesses, log_sums, labelled, totals] = std::tie(all[0], all[1], all[2], all[3], all[4]);
    const at::Tensor guess = guesses.gather(0, peaks.argmax(0, /*keepdim=*/true)).squeeze(0);
    const at::Tensor log_sum = log_sums.logsumexp(0);
    const at::Tensor is_labelled = labels != kNoLabel;
    const at::Tensor plain = (log_sum - labelled.sum(0)) * is_labelled;
    const at::Tensor uniform = (log_sum - totals.sum(0) / classes.whole) * is_labelled;
    ranks = guess.ne(labels).to(at::kLong);
    plain_losses = plain;

    saved = inputs;
    saved.insert(saved.end(), {log_sum, summaries.size() == 1 ? logits : at::Tensor()});
    return plain.lerp(uniform, smoothing);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [labels, smoothing, classes] = targets_;
    const auto& [x, log_sum, kept_logits] = std::tie(saved[0], saved[3], saved[4]);
    const Projection project(weight_, saved);
    const at::Tensor scales = (gradient * (labels != kNoLabel)).unsqueeze(1);
    const at::Tensor places = classes.place_of(labels).unsqueeze(1);
    const at::Tensor own_targets = (classes.has(labels).to(log_sum.dtype()) * (1 - smoothing)).unsqueeze(1);
    const GradientSink dweight(saved[1]);
    const GradientSink dbias(saved[2]);
    const at::Tensor dx = wants_gradient(0) ? at::empty_like(x, at::MemoryFormat::Contiguous) : at::Tensor();
    for (const Range rows : chunks(x)) {
      // The gradient of the logits is the softmax less the smoothed labels.
      const at::Tensor p =
          ((kept_logits.defined() ? kept_logits : project(slice(x, rows))) - slice(log_sum, rows).unsqueeze(1)).exp_();
      if (smoothing > 0) p.sub_(smoothing / static_cast<double>(classes.whole));
      p.scatter_(1, slice(places, rows), p.gather(1, slice(places, rows)) - slice(own_targets, rows));
      at::Tensor dlogits = p.dtype() == x.dtype() ? p : at::empty_like(p, x.options());
      at::mul_out(dlogits, p, slice(scales, rows));
      if (at::Tensor dx_rows = slice(dx, rows); dx.defined()) at::mm_out(dx_rows, dlogits, project.weight);
      if (dweight.is_wanted()) add_product(dweight.buffer(), dlogits.t(), slice(x, rows));
      if (dbias.is_wanted()) dbias.buffer().add_(dlogits.sum(0, /*keepdim=*/false, p.scalar_type()));
    }
    return {dx, dweight.result(), dbias.result()};
  }

  at::Tensor ranks;
  at::Tensor plain_losses;

 private:
  /// The weight and the bias in the type of the rows.
  struct Projection {
    Projection(const Weight& parameter, const Tensors& inputs)
        : weight(parameter.as(inputs[0].scalar_type())), bias(Weight(inputs[2]).as(inputs[0].scalar_type())) {}
    at::Tensor operator()(const at::Tensor& rows) const { return at::linear(rows, weight, bias); }

    at::Tensor weight;
    at::Tensor bias;
  };

  std::vector<Range> chunks(const at::Tensor& x) const {
    const int64_t count = ceil_div(x.size(0), chunk_rows_);
    std::vector<Range> all;
    for (const int64_t i : Range{0, count}.numbers()) all.push_back(Range{0, x.size(0)}.part(i, count));
    return all;
  }

  /// Returns [5, rows] for this rank's classes: the highest logit, its class, the logarithm of the sum of exponentials,
  /// the label's logit or 0, and the sum of the logits if smoothing needs it.
  at::Tensor summarize(const at::Tensor& logits, const at::Tensor& places, const at::Tensor& has_label) const {
    const at::ScalarType type = full_type(logits);
    const auto [half_peak, guess] = logits.max(1);
    const at::Tensor peak = half_peak.to(type);
    const at::Tensor log_sum = (logits - peak.unsqueeze(1)).exp_().sum(1).log_().add_(peak);
    const at::Tensor total = targets_.smoothing > 0 ? logits.sum(1, /*keepdim=*/false, type) : at::zeros_like(peak);
    return at::stack({peak, (guess + targets_.classes.own.begin).to(type), log_sum,
                      logits.gather(1, places).squeeze(1).to(type) * has_label, total});
  }

  Weight weight_;
  Targets targets_;
  int64_t chunk_rows_;
};

}  // namespace

TokenLosses chunked_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                  double smoothing, const Division& classes, int64_t most_logits) {
  const auto op = c10::make_intrusive<ChunkedCrossEntropy>(projection.weight,
                                                           ChunkedCrossEntropy::Targets{labels, smoothing, classes},
                                                           ceil_div(most_logits, classes.own.size()));
  const at::Tensor losses = kernels::apply(op, {x, projection.weight.tensor(), projection.bias});
  return {losses, std::move(op->ranks), std::move(op->plain_losses)};
}

}  // namespace stoker::kernels::gpu
