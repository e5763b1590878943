#include "stoker/recipe/recipe.h"

#include <cmath>
#include <set>

namespace stoker {

void InitOptions::describe(Fields& fields) {
  fields
      .add("from", from,
           "The weights to start from: a safetensors file, a PyTorch state dict, an export, a run or hf://ORG/NAME. "
           "none starts from random weights")
      .or_word("none");
  fields.add(
      "freeze", freeze,
      R"(Name patterns for parameters or modules that are not trained. ! excludes: ["*", "!fc"] freezes all but fc)");
  fields.add(
      "ignore", ignore,
      "Name patterns for parameters or modules that are not taken from init.from, and so start with new weights");
  fields.add("storage", storage,
             "How lora holds the frozen weights. auto keeps bf16 if the file has that, and otherwise fp32, so it loses "
             "nothing. int8 halves the memory of bf16, and rounds");
}

void InitOptions::complete() const {
  if (!ignore.empty() && !from) throw OptionError("ignore", "needs init.from, whose weights it leaves out");
}

void TrainOptions::describe(Fields& fields) {
  fields
      .add("duration", duration,
           "How long to train, such as 10 epochs, 500 steps, 2000000 tokens or 2 hours. auto suits fine-tuning: it "
           "goes from 30 epochs for a small data set down to 2 for a large one")
      .or_word("auto")
      .required()
      .above(0)
      .may_change();
  fields
      .add("batch_size", batch_size,
           "The batch size of one optimizer step, over all ranks: a number of samples, or of tokens as in 4096 tokens")
      .required()
      .at_least(1);
  fields
      .add("eval_batch_size", eval_batch_size,
           "The number of samples in one forward pass of an evaluation, on one rank. auto uses the training "
           "micro-batch size")
      .or_word("auto")
      .at_least(1)
      .may_change();
  engine.describe(fields);
  fields.add("eval_every", eval_every, "How often to evaluate. never turns evaluation off")
      .or_word("never")
      .above(0)
      .may_change();
  fields
      .add("log_every", log_every,
           "How often to log the training metrics. With never, they are logged only after each epoch")
      .or_word("never")
      .above(0)
      .may_change();
}

void TrainOptions::complete() const {
  if (eval_every && eval_every->is_time()) {
    throw OptionError("eval_every",
                      "must be in epochs, steps or samples, because evaluations can steer the run; got {}",
                      eval_every->str());
  }
}

Duration TrainOptions::duration_for(const BatchPlan& plan) const {
  // The number of steps grows with the square root of the data's size: 900 for 100 steps an epoch, and 1,800 for 400.
  // A batch of more than 32 samples counts as several steps, because the training time depends on the samples.
  const int64_t steps = std::max(plan.steps_per_epoch(), plan.samples_per_epoch() / 32);
  const double epochs = 90 / std::sqrt(static_cast<double>(steps));
  return duration.value_or(Duration::epochs(std::clamp(std::round(epochs), 2.0, 30.0)));
}

void CheckpointOptions::describe(Fields& fields) {
  fields.add("every", every, "How often to save a checkpoint. never turns saving off").or_word("never").above(0);
  fields
      .add("autosave", autosave,
           "Also save a checkpoint when none has been saved for this long. Only the newest autosave is kept. never "
           "turns this off, as does checkpoint.every: never")
      .or_word("never")
      .above(0);
  fields.add("keep", keep, "How many of the newest checkpoints to keep. all deletes none").or_word("all").at_least(1);
  fields
      .add("best", best,
           "Also keep the checkpoint with the best value of this metric, such as accuracy, or one for each of a list "
           "of metrics. none turns this off")
      .or_word("none");
}

void CheckpointOptions::complete() const {
  if (autosave && !autosave->is_time())
    throw OptionError("autosave", "must be a time, such as 10 minutes; got {}", autosave->str());
  if (!best) return;
  std::set<std::string> seen;
  for (const WatchOptions& watch : *best) {
    if (!seen.insert(watch.metric).second) throw OptionError("best", "names {} twice; keep one", watch.metric);
  }
}

void Recipe::describe(Fields& fields) {
  fields.add("seed", seed, "The seed of every random choice: initial weights, shuffling, augmentation and dropout")
      .at_least(0);
  fields.add("task", task, "What the model learns, which decides the loss and the metrics").required();
  fields.add("data", data, "The data set to train and evaluate on").required();
  fields.add("loader", loader, "");
  fields.add("model", model, "The network to train").required();
  fields.add("init", init, "");
  fields.add("lora", lora, "Train only low-rank adapters, and a classifier's head. none trains all weights")
      .or_word("none");
  fields.add("optimizer", optimizer, "The rule that updates the weights").required();
  fields.add("schedule", schedule, "How the learning rate changes during the run");
  fields.add("train", train, "");
  fields.add("parallel", parallel, "").may_change();
  fields.add("checkpoint", checkpoint, "").may_change();
  fields
      .add("hooks", hooks,
           "Extra hooks to call during the run, such as early_stopping. The hooks that write the logs always run")
      .may_change();
}

void Recipe::complete() const {
  if (init.storage > BaseStorage::kFp32 && !(lora && init.from))
    throw OptionError("init.storage", "is for the frozen base of lora, so it needs lora and init.from; leave it out");
}

Recipe Recipe::read(const Value& value, const Registry& registry) {
  Recipe recipe;
  recipe.source = {value, ""};
  Codec<Recipe>::read(recipe.source, registry, recipe);
  return recipe;
}

bool Recipe::needs_validation() const {
  return (checkpoint.best && !checkpoint.best->empty()) || schedule.needs_validation() ||
         std::ranges::any_of(hooks, &Choice<Hook>::needs_validation);
}

Target Recipe::target() const {
  return task.target().has_value() ? std::any_cast<Target>(task.target()) : Target::kClass;
}

Value Recipe::write(Selection selection) const { return Codec<Recipe>::write(*this, selection); }

nn::StorageFormat Recipe::base_format() const {
  if (init.storage <= BaseStorage::kFp32 || train.engine.precision == Precision::kFp64) return nn::StorageFormat::kFull;
  return init.storage == BaseStorage::kBf16 ? nn::StorageFormat::kBf16 : nn::StorageFormat::kInt8;
}

std::unique_ptr<Task> Recipe::build_task(const Json& schema) const {
  return task.build({schema, /*trains_only_adapters=*/lora && init.ignore.empty()});
}

std::unique_ptr<Model> Recipe::build_model(const Model::Context& context) const {
  std::unique_ptr<Model> built = model.build(context);
  if (lora) source.at("lora").blame([&] { add_adapters(*built, *lora, init.ignore); });
  if (lora && init.from) store_as_base(*built, base_format());
  source.at("init").blame([&] { built->freeze(init.freeze); });
  return built;
}

BatchPlan Recipe::plan(const DataSource& built_data) const {
  const auto dataset = built_data.for_training();
  const BatchSize& size = train.batch_size;
  BatchPlan result{dataset->size(),        size.count, loader.shuffle, loader.drop_last, static_cast<uint64_t>(seed),
                   built_data.epoch_size()};
  const bool has_lengths = dataset->length(0) > 0;
  if (size.in_tokens && !has_lengths)
    source.at("train.batch_size").fail(fmt::format("must be in samples for {}; got {}", data.name(), size.str()));
  if (!size.in_tokens && result.steps_per_epoch() == 0) {
    source.at("train.batch_size")
        .fail(fmt::format("must be at most the {} training samples while loader.drop_last is on; got {}",
                          result.epoch_size.value_or(result.samples), size.count));
  }
  if (has_lengths && (size.in_tokens || (loader.shuffle && dataset->groups_by_length())))
    result.group_by_length(*dataset, size);
  int64_t tokens = 0;
  for (int64_t i = 0; has_lengths && i < dataset->size(); ++i) tokens += dataset->length(i);
  result.mean_length = static_cast<double>(tokens) / static_cast<double>(dataset->size());
  for (const auto& duration : {train.duration, train.eval_every, train.log_every, checkpoint.every}) {
    if (duration) result.check_unit(*duration);
  }
  return result;
}

}  // namespace stoker
