#include "stoker/trainer/saved_run.h"

#include <cmath>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/formats/yaml.h"
#include "stoker/models/import.h"
#include "stoker/optim/sgd.h"
#include "stoker/tasks/classes.h"
#include "stoker/trainer/checkpoint_average.h"
#include "stoker/trainer/continuation.h"
#include "stoker/trainer/engine_saver.h"
#include "stoker/trainer/origin.h"
#include "stoker/trainer/run_folder.h"
#include "stoker/trainer/setup.h"

namespace stoker {
namespace {

constexpr std::string_view kBestPrefix = "best:";
constexpr std::string_view kAveragePrefix = "average:";

bool is_checkpoint(const fs::path& path) { return fs::exists(path / Checkpoint::kStateFile); }

std::optional<Checkpoint> first_best(const fs::path& run) {
  const fs::path recipe = run / RunFolder::kRecipeFile;
  if (!fs::exists(recipe)) return std::nullopt;
  const Value metric = Source{read_yaml(recipe), ""}.at("checkpoint.best.0.metric").value;
  const fs::path path = CheckpointFolder(run).path() / CheckpointFolder::best_name(metric.text);
  try {
    if (fs::exists(path)) return Checkpoint(path);
  } catch (const DamagedCheckpoint& damage) {
    log::warn("skipping the damaged best checkpoint: {}", damage.what());
  }
  return std::nullopt;
}

Checkpoint open_checkpoint(const fs::path& path) {
  try {
    return Checkpoint(path);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError("the checkpoint is damaged: {}; choose another", damage.what());
  }
}

Checkpoint named_checkpoint(const fs::path& folder, const std::string& which) {
  const fs::path inside =
      folder / (which.starts_with(kBestPrefix) ? CheckpointFolder::best_name(which.substr(kBestPrefix.size())) : which);
  if (fs::is_directory(inside)) return open_checkpoint(inside);
  if (fs::is_directory(resolve_path(which))) return select_checkpoint(resolve_path(which));
  std::vector<std::string> names{"last", "average:N"};
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(folder, absent)) {
    std::string name = path.filename();
    if (name.starts_with("best-")) name.replace(0, kBestPrefix.size(), kBestPrefix);
    if (is_checkpoint(path)) names.push_back(name);
  }
  throw InputError("{} has no checkpoint {}; {}", folder.string(), which, suggest(which, names));
}

}  // namespace

Checkpoint select_checkpoint(const fs::path& run, const std::string& which) {
  const CheckpointFolder folder(run);
  if (which.starts_with(kAveragePrefix)) {
    const double count = parse_number(which.substr(kAveragePrefix.size())).value_or(0);
    if (count < 1 || count > 1e6 || count != std::floor(count))
      throw InputError("--checkpoint {} must end in a number of checkpoints, as average:5 does", which);
    return average_checkpoints(folder, static_cast<int64_t>(count));
  }
  if (!which.empty() && which != "last") return named_checkpoint(folder.path(), which);
  if (is_checkpoint(run)) return open_checkpoint(run);
  if (!RunFolder::holds_run(run) && !fs::is_directory(folder.path())) {
    throw InputError("{} is not a run or a checkpoint; give the folder that `stoker train` printed first",
                     run.string());
  }
  std::optional<Checkpoint> found = which.empty() ? first_best(run) : std::nullopt;
  if (!found) found = folder.newest();
  if (!found) throw InputError("{} has no checkpoint yet; train it further, with checkpoint.every set", run.string());
  return *found;
}

Json evaluate(const Checkpoint& checkpoint, Split split, const std::vector<std::string>& overrides,
              const Registry& registry, const Group& group) {
  Value recipe = recipe_of(checkpoint, registry).source.value;
  // How the run was laid out, and what each of its ranks had, say nothing of those that evaluate it.
  for (const char* reset : {"parallel=null", "train.memory_limit=null"}) merge(recipe, parse_override(reset));
  for (const std::string& assignment : overrides) merge(recipe, parse_override(assignment));
  Recipe stateless = Recipe::read(recipe, registry);
  stateless.optimizer = SgdOptions();
  stateless.train.engine.ema.reset();
  Setup setup(stateless, group, checkpoint.state().at("schema"));
  const auto classes_in = [](const Json& schema) { return schema.contains("classes") ? schema["classes"] : Json(); };
  if (const Json known = classes_in(checkpoint.state().at("schema")); known != classes_in(setup.schema)) {
    throw InputError("the data has the classes {:.200}, and the run learned {:.200}; give data with the same ones",
                     dump(classes_in(setup.schema)), dump(known));
  }
  load_saved_weights(setup.engine, checkpoint.folder() / Checkpoint::kModelFile);
  const Evaluation evaluation = setup.evaluate(split).value_or(Evaluation());
  const Totals& totals = evaluation.totals;
  Json result = {
      {"split", names_of(split)[static_cast<size_t>(split)]}, {"step", checkpoint.step()}, {"samples", totals.samples}};
  result.update(setup.task->metrics(totals));
  if (evaluation.review.contains("confusion")) result["classes"] = classes::figures(evaluation.review);
  result["checkpoint"] = checkpoint.folder().string();
  return result;
}

std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry) {
  const Recipe recipe = recipe_of(checkpoint, registry);
  const auto files = recipe.task.build({checkpoint.state().at("schema")})->export_files(recipe.write().json());
  std::vector<std::string> names{Checkpoint::kModelFile};
  for (const auto& [name, contents] : files) names.push_back(name);

  // All of these files together are an earlier export, which may be replaced. Only some of them are someone else's.
  const auto exists = [&](const std::string& name) { return fs::exists(folder / name); };
  if (const auto clash = std::ranges::find_if(names, exists);
      clash != names.end() && !std::ranges::all_of(names, exists)) {
    throw InputError("{} is in the way, and not from an earlier export; choose another folder",
                     (folder / *clash).string());
  }
  make_folder(folder);
  Staged weights(folder / Checkpoint::kModelFile);
  File copy = File::create(weights.path());
  File::open(checkpoint.folder() / Checkpoint::kModelFile).stream([&](std::string_view piece) { copy.write(piece); });
  copy.sync();
  weights.publish();
  for (const auto& [name, contents] : files) write_file_atomically(folder / name, contents);
  return names;
}

void load_weights(torch::nn::Module& module, const std::string& from) {
  Location location;
  Codec<Location>::read({Value::scalar(from), "load_weights: the place"}, {}, location);
  const auto reader =
      TensorReader::open(Source{{}, "load_weights: the place"}.blame([&] { return origin::weights(location); }));
  Model model;
  model.add({.module = {std::shared_ptr<void>(), &module}});
  model.assign(import_weights(model, *reader));
}

}  // namespace stoker
