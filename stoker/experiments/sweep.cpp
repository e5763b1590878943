#include "stoker/experiments/sweep.h"

#include <algorithm>
#include <set>

#include "stoker/base/embedded.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/pretrained.h"
#include "stoker/data/split_plan.h"
#include "stoker/experiments/search.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/yaml.h"
#include "stoker/recipe/initial_weights.h"
#include "stoker/recipe/recipe_files.h"
#include "stoker/recipe/resolve.h"
#include "stoker/report/run_log.h"
#include "stoker/tasks/evaluator.h"

namespace stoker {
namespace {

struct SweepFile {
  Value base;
  Value grid;
  std::vector<Value> cases;
  std::vector<int64_t> seeds;
  std::optional<SearchOptions> search;
  Sweep::Pruning prune = Sweep::Pruning::kNone;
  Sweep::Kept keep_checkpoints = Sweep::Kept::kWinner;
  WatchOptions rank_by;

  void describe(Fields& fields) {
    fields.add("base", base, "The recipe to vary: a file, the name of a built-in recipe, or a recipe written inline")
        .required();
    fields.add("grid", grid, "A map from recipe keys to lists of values. Every combination is tried");
    fields.add("cases", cases, "A list of maps of recipe keys that change together. Each is combined with the grid");
    fields.add("seeds", seeds, "The seeds to repeat each trial with. [] uses the base recipe's seed").at_least(0);
    fields.add("search", search, "Values that are drawn at random. Each draw is combined with the grid and the cases");
    fields.add(
        "prune", prune,
        "halving stops the worst two thirds of the trials after a ninth of their training, and again after a third");
    fields.add("keep_checkpoints", keep_checkpoints, "The trials whose weights stay on disk");
    fields.add("rank_by", rank_by, "");
  }
};

Value open_sweep(const std::string& reference) {
  const auto builtins = builtin_sweeps();
  if (fs::is_regular_file(expand_home(reference))) return read_yaml(expand_home(reference));
  if (builtins.contains(reference))
    return parse_yaml(std::string(builtins.at(reference)), "built-in sweep " + reference);
  std::vector<std::string> names;
  names.reserve(builtins.size());
  for (const auto& [name, text] : builtins) names.push_back(name);
  throw InputError("{} is not a sweep file or a built-in sweep; {}", reference, suggest(reference, names));
}

/// Appends an axis, which is a list of choices, for each key of the grid. Keys may be dotted or nested.
void add_grid_axes(const Source& grid, const std::string& prefix, std::vector<std::vector<Assignments>>& axes) {
  for (const Value& entry : grid.value.items) {
    const Source axis{entry, join_keys(grid.key, entry.key)};
    if (entry.is_map()) {
      add_grid_axes(axis, join_keys(prefix, entry.key), axes);
      continue;
    }
    if (entry.items.empty()) detail::fail_expected(axis, "a list of the values to try, such as [0.1, 0.01]");
    std::vector<Assignments>& choices = axes.emplace_back();
    for (Value value : entry.items) {
      value.key = join_keys(prefix, entry.key);
      choices.push_back({value});
    }
  }
}

std::vector<std::vector<Assignments>> axes_of(const SweepFile& file, const Source& source) {
  std::vector<std::vector<Assignments>> axes;
  if (!file.cases.empty()) axes.emplace_back();
  for (const Value& keys : file.cases) {
    if (!keys.is_map()) detail::fail_expected({keys, "each of cases"}, "a map of keys that move together");
    axes.front().push_back(keys.items);
  }
  if (!file.grid.is_null() && !file.grid.is_map())
    detail::fail_expected(source.at("grid"), "a map from keys to lists, such as {optimizer.lr: [0.1, 0.01]}");
  add_grid_axes(source.at("grid"), "", axes);
  if (file.search) {
    std::vector<Assignments> draws = file.search->draw(source.at("search"));
    for (const std::vector<Assignments>& axis : axes) {
      for (const Value& listed : axis.front()) {
        if (std::ranges::count(draws.front(), listed.key, &Value::key) > 0)
          source.at("search.space")
              .fail(fmt::format("has {}, which grid or cases also sets; keep one of them", listed.key));
      }
    }
    axes.push_back(std::move(draws));
  }
  if (!file.seeds.empty())
    add_grid_axes({nest("seed", Codec<std::vector<int64_t>>::write(file.seeds, Selection::kAll)), ""}, "", axes);
  return axes;
}

std::vector<Assignments> combinations(const std::vector<std::vector<Assignments>>& axes, const Source& source) {
  std::vector<Assignments> all{{}};
  for (const std::vector<Assignments>& choices : axes) {
    if (std::ssize(all) * std::ssize(choices) > Sweep::kMostTrials) {
      throw InputError("{}: the sweep has more than {} trials; use fewer values or seeds", source.value.origin.place,
                       format_count(Sweep::kMostTrials));
    }
    for (const Assignments& earlier : std::exchange(all, {})) {
      for (const Assignments& choice : choices) {
        all.push_back(earlier);
        all.back().insert(all.back().end(), choice.begin(), choice.end());
      }
    }
  }
  return all;
}

Sweep::Trial make_trial(Value value, const Assignments& assignments, const Registry& registry) {
  Sweep::Trial trial{.settings = Json::object()};
  Crc32c hash;
  try {
    for (const Value& assignment : assignments) merge(value, nest(assignment.key, assignment));
    trial.recipe = resolve_recipe(value, registry);
    hash.add(trial.recipe->write(Selection::kIdentity).str());
  } catch (const InputError& error) {
    trial.error = error.what();
  }
  const Source written{trial.recipe ? trial.recipe->write() : Value(), ""};
  for (const Value& assignment : assignments) {
    // Use the value as the recipe parsed it, so that 1e-3 and 0.001 give the same trial.
    const Value understood = written.at(assignment.key).value;
    trial.settings[assignment.key] = (understood.is_scalar() ? understood : assignment).str();
    hash.add(assignment.key).add((trial.recipe ? understood : assignment).str());
  }
  trial.name = hash.hex();
  return trial;
}

/// Caches facts about the trials' data and initial weights, so that an input that several trials share is read only
/// once. Reading a data set here also downloads it.
class Inputs {
 public:
  struct Data {
    Json schema;
    Json fingerprint;
    int64_t samples = 0;
    std::string error;  ///< Why the data cannot be read, or empty if it can.
  };

  const Data& data_of(const Recipe& recipe) {
    const std::string key =
        fmt::format("{} {} {}", Codec<Choice<DataSource>>::write(recipe.data, Selection::kAll).str(),
                    recipe.init.from.value_or(Location()).text, recipe.needs_validation());
    const auto [entry, is_new] = data_.try_emplace(key);
    try {
      if (const auto data = is_new ? build_data(recipe) : nullptr)
        entry->second = {data->schema(), data->fingerprint(), data->for_training()->size()};
    } catch (const InputError& error) {
      entry->second.error = error.what();
    }
    return entry->second;
  }

  const Json& weights_of(const Location& from) {
    const auto [entry, is_new] = weights_.try_emplace(from.text);
    try {
      if (is_new) entry->second = Pretrained(from).fingerprint();
    } catch (const InputError&) {
      entry->second = nullptr;  // The trial reports the error when it runs.
    }
    return entry->second;
  }

 private:
  std::map<std::string, Data> data_;
  std::map<std::string, Json> weights_;
};

/// Adds a holdout to a trial that is ranked by an evaluation metric but has no validation data. Also records the
/// fingerprints of the trial's data and initial weights.
void complete_trial(Sweep::Trial& trial, const WatchOptions& rank_by, Inputs& inputs, const Registry& registry) {
  if (!trial.recipe) return;
  Recipe& recipe = *trial.recipe;
  const Inputs::Data& data = inputs.data_of(recipe);
  const EvalSource source = eval_source_of(data.schema);
  const bool ranks_by_evaluation =
      recipe.train.eval_every && std::ranges::count(report::RunLog::kCosts, rank_by.metric) == 0;
  if (ranks_by_evaluation && (source == EvalSource::kTest || source == EvalSource::kNone)) {
    Value value = recipe.write();
    merge(value, nest("data.holdout", detail::write_scalar(SplitPlan::usual_holdout(data.samples))));
    recipe = Recipe::read(value, registry);
  }
  trial.data = inputs.data_of(recipe).fingerprint;
  if (recipe.init.from) trial.initial_weights = inputs.weights_of(*recipe.init.from);
}

/// Refuses the default ranking, which is by loss, if the trials differ in an option that changes what the loss means.
void check_comparable_losses(const Sweep& sweep, const Source& rank_by) {
  if (!rank_by.value.is_null()) return;
  for (const char* key : {"task.class_weights", "task.label_smoothing", "data.vocab", "data.vocab_size"}) {
    std::set<std::string> values;
    for (const Sweep::Trial& trial : sweep.trials) {
      if (trial.recipe) values.insert(Source{trial.recipe->write(), ""}.at(key).value.str());
    }
    if (values.size() > 1)
      rank_by.fail(
          fmt::format("is missing, and the trials' losses cannot be compared because they differ in {}; rank by a "
                      "metric such as accuracy or bleu",
                      key));
  }
}

void check_rank_by(const Sweep& sweep, Inputs& inputs, const Source& source) {
  std::string first_error;
  for (const Sweep::Trial& trial : sweep.trials) {
    std::vector<std::string> known;
    try {
      if (!trial.recipe) throw InputError("{}", trial.error);
      const Inputs::Data& data = inputs.data_of(*trial.recipe);
      if (!data.error.empty()) throw InputError("{}", data.error);
      known = evaluation_metric_names(*trial.recipe->task.build({data.schema}));
    } catch (const InputError& error) {
      if (first_error.empty()) first_error = error.what();
      continue;
    }
    known.insert(known.end(), report::RunLog::kCosts.begin(), report::RunLog::kCosts.end());
    if (std::ranges::find(known, sweep.rank_by.metric) != known.end()) return;
    source.fail(fmt::format("is {}, which the trials do not report; {}", sweep.rank_by.metric,
                            suggest(sweep.rank_by.metric, known)));
  }
  throw InputError("{}", first_error);
}

}  // namespace

std::map<std::string, std::string_view> builtin_sweeps() { return embedded_in("sweeps"); }

Sweep load_sweep(const std::string& reference, const std::vector<std::string>& overrides, const Registry& registry) {
  const Source source{open_sweep(reference), ""};
  if (!source.value.is_map())
    throw InputError("{}: a sweep has keys such as base and grid; see `stoker list sweep`", source.value.origin.place);
  SweepFile file;
  read_options(source, registry, file, "a sweep");
  Value base = expand_recipe(file.base, registry);
  for (const std::string& assignment : overrides) merge(base, parse_override(assignment));

  Sweep sweep{resolve_path(reference).stem(), Crc32c().add(base.str()).hex(), file.rank_by, file.prune,
              file.keep_checkpoints};
  for (const Assignments& assignments : combinations(axes_of(file, source), source)) {
    Sweep::Trial trial = make_trial(base, assignments, registry);
    for (const Value& assignment : assignments) {
      if (std::ranges::find(sweep.keys, assignment.key) == sweep.keys.end()) sweep.keys.push_back(assignment.key);
    }
    if (std::ranges::find(sweep.trials, trial.name, &Sweep::Trial::name) == sweep.trials.end())
      sweep.trials.push_back(std::move(trial));
  }
  Inputs inputs;
  for (Sweep::Trial& trial : sweep.trials) complete_trial(trial, sweep.rank_by, inputs, registry);
  check_rank_by(sweep, inputs, source.at("rank_by"));
  check_comparable_losses(sweep, source.at("rank_by"));
  return sweep;
}

}  // namespace stoker
