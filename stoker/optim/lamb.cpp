#include "stoker/optim/lamb.h"

#include "stoker/kernels/updates.h"

namespace stoker {
namespace {

constexpr double kMaxTrustRatio = 10;

class Lamb final : public Optimizer {
 public:
  Lamb(const LambOptions& options, const Context& context)
      : Optimizer(options, context, Needs::kNorms),
        options_(options),
        mean_(add_state("exp_avg")),
        square_mean_(add_state("exp_avg_sq")) {}

 private:
  void apply(const std::vector<Update>& updates, int64_t number) override {
    const at::Tensor directions = at::empty_like(mean_);
    const at::Tensor squares = mean_.new_zeros({2, std::ssize(parameters().entries())}, at::kDouble);
    for (const Update& update : updates) {
      const at::Tensor direction = slice(directions, update.range);
      kernels::adam_direction(update.values, update.gradients, slice(mean_, update.range),
                              slice(square_mean_, update.range), options_.rule(update.lr, update.weight_decay, number),
                              direction);
      squares[0][update.tensor] = kernels::sum_of_squares(update.values);
      squares[1][update.tensor] = kernels::sum_of_squares(direction);
    }
    if (parameters().shards_updates()) mesh().data.all_reduce(squares.view(-1))->wait();
    // For a tensor that is replicated instead of split, this multiplies both sums equally, so their ratio is unchanged.
    mesh().tensor.all_reduce(squares.view(-1))->wait();

    const at::Tensor ratios = (squares[0] / squares[1]).sqrt().clamp_max(kMaxTrustRatio);
    const at::Tensor trust = ratios.masked_fill(squares.eq(0).any(0), 1).to(mean_.dtype());
    for (const Update& update : updates)
      update.values.addcmul_(slice(directions, update.range), trust[update.tensor], -update.lr);
  }

  LambOptions options_;
  at::Tensor mean_;
  at::Tensor square_mean_;
};

}  // namespace

std::unique_ptr<Optimizer> LambOptions::build(const Optimizer::Context& context) const {
  return std::make_unique<Lamb>(*this, context);
}

}  // namespace stoker
