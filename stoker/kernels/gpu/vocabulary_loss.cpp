#include "stoker/kernels/checks.h"
#include "stoker/kernels/gpu/cuda/logits.h"
#include "stoker/kernels/gpu/launch.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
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
    const Projection projection(weight_, inputs, targets_);
    const at::Tensor summaries = at::empty({x.size(0), 5}, parameters_for(x));
    at::Tensor products;
    for (const Range rows : chunks(x)) {
      products.reset();
      products = projection.multiply(rows);
      launch(Grid::warp_for_each_row(products),
             cuda::SummarizeLogits{projection.logits(products, rows), slice(summaries, rows)});
    }

    // Each of these is [ranks, T]. A tie between ranks goes to the first, which has the lower classes.
    const Tensors all = all_gather_stacked(summaries, classes.group).unbind(2);
    const auto& [peaks, guesses, log_sums, labelled, totals] = std::tie(all[0], all[1], all[2], all[3], all[4]);
    const at::Tensor guess = guesses.gather(0, peaks.argmax(0, /*keepdim=*/true)).squeeze(0);
    const at::Tensor log_sum = log_sums.logsumexp(0);
    const at::Tensor is_labelled = labels != kNoLabel;
    const at::Tensor plain = (log_sum - labelled.sum(0)) * is_labelled;
    const at::Tensor uniform = (log_sum - totals.sum(0) / classes.whole) * is_labelled;
    ranks = guess.ne(labels).to(at::kLong);
    plain_losses = plain;

    saved = inputs;
    saved.insert(saved.end(), {log_sum, chunks(x).size() == 1 ? products : at::Tensor()});
    return plain.lerp(uniform, smoothing);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [labels, smoothing, classes] = targets_;
    const auto& [x, log_sum, kept_products] = std::tie(saved[0], saved[3], saved[4]);
    const Projection projection(weight_, saved, targets_);
    const at::Tensor scales = dense(gradient * (labels != kNoLabel));
    const GradientSink dweight(saved[1]);
    const GradientSink dbias(saved[2]);
    const at::Tensor dx = wants_gradient(0) ? at::empty_like(x, at::MemoryFormat::Contiguous) : at::Tensor();
    for (const Range rows : chunks(x)) {
      const at::Tensor products = kept_products.defined() ? kept_products : projection.multiply(rows);
      const at::Tensor padded = kept_products.defined() ? at::empty_like(products) : products;
      const at::Tensor bias_sums = dbias.is_wanted() ? new_partial_sums(padded, 1) : at::Tensor();
      launch(Grid::for_column_sums(padded),
             cuda::LogitGradient{projection.logits(products, rows), slice(log_sum, rows), slice(scales, rows),
                                 1 - smoothing, smoothing / static_cast<double>(classes.whole), padded, bias_sums});
      const at::Tensor dlogits = padded.narrow(1, 0, classes.own.size());
      if (at::Tensor dx_rows = slice(dx, rows); dx.defined()) at::mm_out(dx_rows, dlogits, projection.weight());
      if (dweight.is_wanted()) add_product(dweight.buffer(), dlogits.t(), slice(x, rows));
      if (dbias.is_wanted()) add_partial_sums(dbias.buffer(), bias_sums.narrow(1, 0, classes.own.size()));
    }
    return {dx, dweight.result(), dbias.result()};
  }

  at::Tensor ranks;
  at::Tensor plain_losses;

 private:
  /// Makes the logits of some rows, as `cuda::Logits` describes them.
  class Projection {
   public:
    Projection(const Weight& weight, const Tensors& inputs, const Targets& targets)
        : x_(inputs[0]),
          weight_(weight.as(x_.scalar_type())),
          labels_(targets.labels.contiguous()),
          classes_(targets.classes.own),
          columns_(ceil_div(classes_.size(), 8) * 8),
          bias_(inputs[2].defined() ? at::constant_pad_nd(inputs[2], {0, columns_ - classes_.size()}) : at::Tensor()) {}

    const at::Tensor& weight() const { return weight_; }

    at::Tensor multiply(Range rows) const {
      at::Tensor products = x_.new_empty({rows.size(), columns_});
      at::Tensor unpadded = products.narrow(1, 0, classes_.size());
      at::mm_out(unpadded, slice(x_, rows), weight_.t());
      return products;
    }

    cuda::Logits logits(const at::Tensor& products, Range rows) const {
      return {shape_of(products), classes_.size(), classes_.begin, products, bias_, slice(labels_, rows)};
    }

   private:
    at::Tensor x_;
    at::Tensor weight_;
    at::Tensor labels_;
    Range classes_;
    int64_t columns_;
    at::Tensor bias_;
  };

  std::vector<Range> chunks(const at::Tensor& x) const {
    const int64_t count = ceil_div(x.size(0), chunk_rows_);
    std::vector<Range> all;
    for (const int64_t i : Range{0, count}.numbers()) all.push_back(Range{0, x.size(0)}.part(i, count));
    return all;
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
