#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/kernels/ops.h"
#include "stoker/nn/transformer/lm_head.h"
#include "stoker/tasks/text_tasks.h"

namespace stoker {
namespace {

class BertPretraining final : public Task {
 public:
  std::vector<double> denominators(const Batch& batch) const override {
    return {batch["masked_weights"].sum(at::kDouble).item<double>(), static_cast<double>(batch.size())};
  }

  Tensors inputs(const Batch& batch) const override { return PackedTokens::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const nn::TokenLoss words = nn::TokenLoss::from(outputs);
    const auto next = kernels::cross_entropy(outputs.back(), batch["labels"], 0);
    const auto count = [](const at::Tensor& values) { return values.sum(0, false, at::kDouble); };
    return {{words.loss, next.loss_sum}, at::stack({words.correct, count(next.ranks.lt(1)), count(batch["lengths"])})};
  }

  Metrics metrics(const Totals& totals) const override {
    return {{"loss", totals.loss()},
            {"mlm_loss", totals.term(0)},
            {"nsp_loss", totals.term(1)},
            {"mlm_accuracy", totals.mean_of(totals.statistic(0), 0)},
            {"nsp_accuracy", totals.mean_of(totals.statistic(1), 1)},
            {"tokens", std::llround(totals.statistic(2))}};
  }
};

}  // namespace

std::unique_ptr<Task> BertPretrainingOptions::build(const Task::Context& context) {
  if (!TextSchema::from(context.schema).is_for_pretraining())
    throw OptionError("", "needs masked text, from text_corpus or bert_records; a table is for text_classification");
  return std::make_unique<BertPretraining>();
}

}  // namespace stoker
