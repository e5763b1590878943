// Direct preference optimization, by Rafailov et al. (2023). An answer's reward is β times the logarithm of its
// probability divided by its probability without the adapters, and a pair's loss is -log σ(chosen - rejected).
#include <cmath>

#include "stoker/data/text/sequence_batch.h"
#include "stoker/tasks/language_tasks.h"
#include "stoker/tasks/text_generation.h"

namespace stoker {
namespace {

/// A margin up to this is a tie. Before the first update, every margin is zero except for rounding.
constexpr double kTie = 1e-6;

/// Returns float64 [N, M], which is 1 where scored token m is in sample n's chosen answer, and -1 in its rejected one.
at::Tensor signs_of_tokens(const Batch& batch) {
  const auto scored = batch.on_host("tokens").ge(token::kIsScored).sum().item<int64_t>();
  const at::Tensor signs = at::zeros({batch.size(), scored}, at::kDouble);
  auto cells = signs.accessor<double, 2>();
  for (int64_t sample = 0, column = 0; sample < batch.size(); ++sample) {
    double sign = -1;
    for (const int32_t one : tokens_of(batch, sample)) {
      if (token::starts_sequence(one)) sign = -sign;
      if (token::is_scored(one)) cells[sample][column++] = sign;
    }
  }
  return signs;
}

// NOLINTNEXTLINE(misc-multiple-inheritance): Task has no state.
class Preference final : public Task, public TextGeneration {
 public:
  Preference(LanguageSchema schema, const PreferenceOptions& options)
      : TextGeneration(std::move(schema), options.examples), beta_(options.beta) {}

  std::vector<double> denominators(const Batch& batch) const override { return {static_cast<double>(batch.size())}; }

  Tensors inputs(const Batch& batch) const override {
    PackedSequences packed = PackedSequences::from(batch);
    packed.compares_with_reference = true;
    return packed.tensors();
  }

  /// The outputs are each token's negative log-probability, with the adapters and without them.
  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor rewards = beta_ * (outputs.at(1) - outputs.at(0)).to(at::kDouble);
    const at::Tensor signs = upload(signs_of_tokens(batch), rewards.device());
    const at::Tensor margins = (signs * rewards).sum(1);
    const at::Tensor chosen = (signs.gt(0) * rewards.detach()).sum(1);
    const auto total = [](const at::Tensor& values) { return values.detach().sum(0, false, at::kDouble); };
    return {{at::softplus(-margins).sum(0).to(outputs[0].dtype())},
            at::stack({total(margins.gt(kTie)), total(margins), total(chosen), total(batch["lengths"] - 2)})};
  }

  Metrics metrics(const Totals& totals) const override {
    return {{"loss", totals.loss()},
            {"accuracy", totals.mean_of(totals.statistic(0), 0)},
            {"margin", totals.mean_of(totals.statistic(1), 0)},
            {"chosen_reward", totals.mean_of(totals.statistic(2), 0)},
            {"input_tokens", std::llround(totals.statistic(3))}};
  }

 private:
  double beta_;
};

}  // namespace

void PreferenceOptions::describe(Fields& fields) {
  fields
      .add("beta", beta,
           "The factor on the rewards. A higher one keeps the model closer to the one that it started from")
      .above(0);
  TextGeneration::describe_examples(fields, examples);
}

std::unique_ptr<Task> PreferenceOptions::build(const Task::Context& context) const {
  LanguageSchema schema = LanguageSchema::from(context.schema);
  if (schema.samples != LanguageSchema::Samples::kPreferences) throw OptionError("", "needs the data preferences");
  if (!context.trains_only_adapters) {
    throw OptionError(
        "", "compares the model with itself without adapters, so it needs lora, and no init.ignore; add lora.rank=16");
  }
  return std::make_unique<Preference>(std::move(schema), *this);
}

}  // namespace stoker
