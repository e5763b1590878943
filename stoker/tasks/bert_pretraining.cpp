#include "stoker/data/text/token_batch.h"
#include "stoker/kernels/sequence_ops.h"
#include "stoker/models/bert_options.h"
#include "stoker/tasks/text_tasks.h"

namespace stoker {
namespace {

class BertPretraining final : public Task {
 public:
  BertPretraining(TextSchema text, kernels::Division vocabulary)
      : text_(std::move(text)), vocabulary_(std::move(vocabulary)) {}

  std::vector<double> denominators(const Batch& batch) const override {
    return {batch["masked_weights"].sum(at::kDouble).item<double>(), static_cast<double>(batch.size())};
  }

  Tensors inputs(const Batch& batch) const override { return PackedTokens::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const auto& [slots, weight, bias, next_logits] =
        std::tie(outputs.at(0), outputs.at(1), outputs.at(2), outputs.at(3));
    const auto of_slots = [&](const char* name) {
      const at::Tensor used = batch.on_host(name).masked_select(batch.on_host("masked_weights") > 0);
      return move_to(at::constant_pad_nd(used, {0, slots.size(0) - used.numel()}), weight.options());
    };
    const at::Tensor shares = of_slots("masked_weights");
    const auto words = kernels::projected_cross_entropy(slots, {weight, bias}, of_slots("masked_ids"), shares,
                                                        /*smoothing=*/0, vocabulary_);
    const auto next = kernels::cross_entropy(next_logits, batch["labels"], 0);
    const auto count = [](const at::Tensor& values) { return values.sum(0, false, at::kDouble); };
    return {{words.loss_sum, next.loss_sum},
            at::stack({count(shares * words.ranks.lt(1)), count(next.ranks.lt(1)), count(batch["lengths"])})};
  }

  Metrics metrics(const Totals& totals) const override {
    return {{"loss", totals.loss()},
            {"mlm_loss", totals.term(0)},
            {"nsp_loss", totals.term(1)},
            {"mlm_accuracy", totals.mean_of(totals.statistic(0), 0)},
            {"nsp_accuracy", totals.mean_of(totals.statistic(1), 1)},
            {"tokens", std::llround(totals.statistic(2))}};
  }

  std::map<std::string, std::string> export_files(const Json& recipe) const override {
    return hugging_face_files(recipe.at("model"), text_);
  }

 private:
  TextSchema text_;
  kernels::Division vocabulary_;
};

}  // namespace

std::unique_ptr<Task> BertPretrainingOptions::build(const Task::Context& context) {
  TextSchema text = TextSchema::from(context.schema);
  if (!text.classes.empty())
    throw OptionError("", "needs masked text, from text_corpus or bert_records; a table is for text_classification");
  return std::make_unique<BertPretraining>(std::move(text), context.vocabulary);
}

}  // namespace stoker
