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
    const std::vector<UpdateList> lists = by_settings(updates);
    for (const UpdateList& list : lists) {
      kernels::adam_direction({list.values, list.gradients, list.parts_of(mean_), list.parts_of(square_mean_)},
                              options_.rule(list.lr, list.weight_decay, number), list.parts_of(directions));
    }
    if (!entry_of_update_.defined()) index_entries(updates);
    const at::Tensor trust = trust_ratios(updates, directions);
    directions.view({-1, ParameterStore::kAlignment}).mul_(trust.index_select(0, entry_of_row_).unsqueeze(1));
    for (const UpdateList& list : lists) kernels::sgd_update(list.values, list.parts_of(directions), {}, {list.lr});
  }

  /// Returns the norm of each of the store's entries over the norm of its direction. It is a collective.
  at::Tensor trust_ratios(const std::vector<Update>& updates, const at::Tensor& directions) const {
    Tensors parts;
    for (const Update& update : updates) parts.insert(parts.end(), {update.values, slice(directions, update.range)});
    const at::Tensor squares = mean_.new_zeros({std::ssize(parameters().entries()), 2}, at::kDouble);
    if (!parts.empty()) squares.index_copy_(0, entry_of_update_, kernels::sums_of_squares(parts).view({-1, 2}));
    if (parameters().shards_updates()) mesh().replicas.all_reduce(squares.view(-1))->wait();
    // For a tensor that is replicated instead of split, this multiplies both sums equally, so their ratio is unchanged.
    mesh().tensor.all_reduce(squares.view(-1))->wait();

    const at::Tensor ratios = (squares.select(1, 0) / squares.select(1, 1)).sqrt().clamp_max(kMaxTrustRatio);
    return ratios.masked_fill(squares.eq(0).any(1), 1).to(mean_.dtype());
  }

  /// Every entry starts at a multiple of the store's alignment, so a row of that many elements belongs to one entry.
  /// That lets a single product scale the directions of all entries.
  void index_entries(const std::vector<Update>& updates) {
    std::vector<int64_t> entries;
    std::vector<int32_t> rows;
    for (const Update& update : updates) {
      entries.push_back(update.tensor);
      rows.resize(static_cast<size_t>(update.range.end / ParameterStore::kAlignment),
                  static_cast<int32_t>(update.tensor));
    }
    entry_of_update_ = upload(at::tensor(entries, at::kLong), mean_.device());
    entry_of_row_ = upload(at::tensor(rows, at::kInt), mean_.device());
  }

  LambOptions options_;
  at::Tensor mean_;
  at::Tensor square_mean_;
  at::Tensor entry_of_update_;
  at::Tensor entry_of_row_;
};

}  // namespace

std::unique_ptr<Optimizer> LambOptions::build(const Optimizer::Context& context) const {
  return std::make_unique<Lamb>(*this, context);
}

}  // namespace stoker
