#include "stoker/inference/evaluate.h"

#include "stoker/base/log.h"
#include "stoker/checkpoint/engine_saver.h"
#include "stoker/data/images/image_folder.h"
#include "stoker/data/split_plan.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/formats/yaml.h"
#include "stoker/optim/sgd.h"
#include "stoker/recipe/continuation.h"
#include "stoker/trainer/setup.h"

namespace stoker {
namespace {

/// Returns the checkpoint's recipe with `patch` and then `overrides` applied, and without the settings that only
/// training needs.
Recipe recipe_for_scoring(const Checkpoint& checkpoint, const Value& patch, const std::vector<std::string>& overrides,
                          const Registry& registry) {
  Value value = recipe_of(checkpoint, registry).source.value;
  // The training run's parallel layout and memory limit do not apply to the ranks that evaluate it.
  for (const char* reset : {"parallel=null", "train.memory_limit=null"}) merge(value, parse_override(reset));
  merge(value, patch);
  for (const std::string& assignment : overrides) merge(value, parse_override(assignment));
  Recipe recipe = Recipe::read(value, registry);
  recipe.optimizer = SgdOptions();
  recipe.train.engine.ema.reset();
  return recipe;
}

/// Throws if the data or `data.holdout` has changed since training, because the holdout would then contain samples that
/// the run was trained on.
void check_same_holdout(const Checkpoint& checkpoint, const Recipe& recipe, const DataSource& data) {
  const Json& state = checkpoint.state();
  const auto members = [](const std::string& fingerprint) { return fingerprint.substr(0, fingerprint.find('-')); };
  const Json trained_share =
      Source{parse_yaml(state.at("recipe"), "the saved recipe"), ""}.at("data.holdout").value.json();
  const bool had_holdout = state.at("schema").contains("holdout") || began_in_format_1(state.at("schema"));
  if (had_holdout && members(state.at("data")) == members(data.fingerprint()) &&
      trained_share == Source{recipe.write(), ""}.at("data.holdout").value.json())
    return;
  throw InputError(
      "the data or data.holdout has changed since {} was trained, so a holdout of it is not the one that the run kept "
      "unseen. To score all of another set, use stoker eval RUN --data PATH",
      checkpoint.folder().string());
}

Json score(const Checkpoint& checkpoint, const Recipe& recipe, std::unique_ptr<DataSource> data, Split split,
           const Group& group) {
  const Json& saved = checkpoint.state().at("schema");
  const auto classes_in = [](const Json& schema) { return schema.contains("classes") ? schema["classes"] : Json(); };
  if (classes_in(data->schema()) != classes_in(saved)) {
    throw InputError("the data has the classes {:.200}, and the run learned {:.200}; give data with the same ones",
                     dump(classes_in(data->schema())), dump(classes_in(saved)));
  }
  Setup setup(recipe, std::move(data), group, saved);
  setup.import_base(checkpoint);
  EngineState tensors(setup.engine);
  load_saved_weights(tensors, group.is_leader() ? std::optional(checkpoint) : std::nullopt);
  const Evaluation evaluation = setup.evaluate(split).value_or(Evaluation());
  Json result = {{"split", names_of(split)[static_cast<size_t>(split)]},
                 {"step", checkpoint.step()},
                 {"samples", evaluation.totals.samples}};
  result.update(setup.task->metrics(evaluation.totals));
  if (result.contains("bleu")) result["bleu_tokenizer"] = setup.schema.value("bleu_tokenizer", "13a");
  if (evaluation.review.contains("figures")) result["classes"] = evaluation.review["figures"];
  result["checkpoint"] = checkpoint.folder().string();
  return result;
}

/// Returns a recipe patch that makes `paths` the whole evaluation split of a text data set.
Value as_evaluation_files(const std::vector<fs::path>& paths, const Json& schema) {
  const auto files = [](const std::vector<fs::path>& some) {
    return Codec<std::vector<fs::path>>::write(some, Selection::kAll);
  };
  Value eval = files(paths);
  if (PairSchema::describes(schema)) {
    if (paths.size() > 2)
      throw InputError("--data must be given once with a table, or twice with the sources and the targets");
    const bool is_table = paths.size() == 1;
    eval = nest("tsv", is_table ? eval : files({}));
    eval.set("source", is_table ? files({}) : files({paths[0]}));
    eval.set("target", is_table ? files({}) : files({paths[1]}));
  }
  Value patch = nest("data.eval", eval);
  for (const char* reset : {"data.test", "data.limit", "data.holdout"}) patch.set(reset, {});
  return patch;
}

}  // namespace

Json evaluate(const Checkpoint& checkpoint, Split split, const std::vector<std::string>& overrides,
              const Registry& registry, const Group& group) {
  const Recipe recipe = recipe_for_scoring(checkpoint, Value::map(), overrides, registry);
  std::unique_ptr<DataSource> data = build_data(recipe, checkpoint.state().at("schema"));
  const EvalSource source = eval_source_of(data->schema());
  if (split == Split::kEval && source == EvalSource::kHoldout) check_same_holdout(checkpoint, recipe, *data);
  if (split == Split::kEval && source != EvalSource::kNone) log::info("evaluating on {}", describe(source));
  return score(checkpoint, recipe, std::move(data), split, group);
}

Json evaluate_on(const Checkpoint& checkpoint, const std::vector<fs::path>& data,
                 const std::vector<std::string>& overrides, const Registry& registry, const Group& group) {
  const Source trained{recipe_of(checkpoint, registry).write(), ""};
  const Json& schema = checkpoint.state().at("schema");
  for (const fs::path& path : data) {
    if (!fs::exists(path)) throw InputError("--data must be a file or folder that exists; got {}", path.string());
  }
  // A run on a table of images is scored on a table too, unless it has one class for each image and gets a folder.
  const bool takes_pictures =
      ImageSchema::is_kind_of(schema) &&
      (!schema.contains("columns") || (target_of(schema) == Target::kClass && fs::is_directory(data.front())));
  if (takes_pictures && data.size() != 1) throw InputError("--data must be given once, with a folder of class folders");
  if (!takes_pictures && trained.at("data").value.find("eval") == nullptr)
    throw InputError("--data needs a run on pictures or text files, and this one's data is {}",
                     trained.at("data.type").value.text);

  const Recipe recipe = recipe_for_scoring(
      checkpoint, takes_pictures ? Value::map() : as_evaluation_files(data, schema), overrides, registry);
  std::unique_ptr<DataSource> source;
  if (takes_pictures) {
    const Source options = Source{recipe.write(), ""}.at("data");
    TransformList transforms;
    if (const Source steps = options.at("transforms.eval"); !steps.value.is_null())
      Codec<TransformList>::read(steps, registry, transforms);
    source =
        make_image_eval_source(data.front(), schema, transforms, options.at("skip_unreadable").value.text == "true");
  } else {
    source = recipe.data.build(
        {.origin = [&] { return schema; }, .saved = schema, .skips_training = true, .target = recipe.target()});
  }
  Json result = score(checkpoint, recipe, std::move(source), Split::kEval, group);
  result["split"] = fmt::format("{}", fmt::join(std::vector<std::string>(data.begin(), data.end()), " "));
  return result;
}

}  // namespace stoker
