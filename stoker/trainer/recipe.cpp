#include "stoker/trainer/recipe.h"

#include <set>

#include "stoker/trainer/inheritance.h"
#include "stoker/trainer/pretrained.h"

namespace stoker {

void InitOptions::describe(Fields& fields) {
  fields
      .add("from", from,
           "Start from these weights: a safetensors file, a PyTorch state dict, an export, a run or hf://ORG/NAME")
      .or_word("none");
  fields.add("freeze", freeze, R"(Patterns for parameters or modules that are not trained, such as ["*", "!fc"])");
  fields.add("ignore", ignore, "Patterns for those that are not taken from init.from");
}

void InitOptions::complete() const {
  if (!ignore.empty() && !from) throw OptionError("ignore", "needs init.from, whose weights it leaves out");
}

void TrainOptions::describe(Fields& fields) {
  fields.add("duration", duration, "How long to train").required().above(0).may_change();
  fields.add("batch_size", batch_size, "Samples, or tokens, in one optimizer step").required().at_least(1);
  fields.add("eval_batch_size", eval_batch_size, "Samples in one forward pass of an evaluation; auto is as in training")
      .or_word("auto")
      .at_least(1)
      .may_change();
  engine.describe(fields);
  fields.add("eval_every", eval_every, "How often to evaluate").or_word("never").above(0).may_change();
  fields.add("log_every", log_every, "How often to log within an epoch").or_word("never").above(0).may_change();
}

void TrainOptions::complete() const {
  if (eval_every && eval_every->is_time()) {
    throw OptionError("eval_every",
                      "must be in epochs, steps or samples, because evaluations can steer the run; got {}",
                      eval_every->str());
  }
}

void CheckpointOptions::describe(Fields& fields) {
  fields.add("every", every, "How often to save").or_word("never").above(0);
  fields
      .add("autosave", autosave,
           "Also save whenever training has gone unsaved for this long, unless every is never; only the newest "
           "autosave is kept")
      .or_word("never")
      .above(0);
  fields.add("keep", keep, "How many of the newest checkpoints to keep").or_word("all").at_least(1);
  fields.add("best", best, "Also keep the best checkpoint: by a metric, or by each of [{metric, mode: min or max}]")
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
  fields.add("seed", seed, "Keys every random choice").at_least(0);
  fields.add("task", task, "What is learned").required();
  fields.add("data", data, "The data set").required();
  fields.add("loader", loader, "");
  fields.add("model", model, "The network").required();
  fields.add("init", init, "");
  fields.add("optimizer", optimizer, "The update rule").required();
  fields.add("schedule", schedule, "The learning rate over time");
  fields.add("train", train, "");
  fields.add("parallel", parallel, "").may_change();
  fields.add("checkpoint", checkpoint, "").may_change();
  fields.add("hooks", hooks, "Added to the usual ones").may_change();
}

Recipe Recipe::read(const Value& value, const Registry& registry, const Json& inherited) {
  Value completed = value;
  Json taken = inherit_from_pretrained(completed, registry, inherited);
  Recipe recipe = read_saved(completed, registry);
  recipe.inherited = std::move(taken);
  return recipe;
}

Recipe Recipe::read_saved(const Value& value, const Registry& registry) {
  Recipe recipe;
  recipe.source = {value, ""};
  Codec<Recipe>::read(recipe.source, registry, recipe);
  return recipe;
}

bool Recipe::needs_validation() const {
  return (checkpoint.best && !checkpoint.best->empty()) || schedule.needs_validation() ||
         std::ranges::any_of(hooks, &Choice<Hook>::needs_validation);
}

Value Recipe::write(Selection selection) const { return Codec<Recipe>::write(*this, selection); }

std::unique_ptr<DataSource> Recipe::build_data(const Json& saved_schema) const {
  const auto origin = [&] {
    if (!saved_schema.is_null() || !init.from) return saved_schema;
    return source.at("init.from").blame([&] { return Pretrained(*init.from).schema(); });
  };
  return data.build({.origin = origin, .saved = saved_schema, .needs_validation = needs_validation()});
}

std::unique_ptr<Model> Recipe::build_model(const Model::Context& context) const {
  std::unique_ptr<Model> built = model.build(context);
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
  if (has_lengths && (size.in_tokens || loader.shuffle)) result.group_by_length(*dataset, size);
  return result;
}

}  // namespace stoker
