#include <cstdio>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/launcher.h"
#include "stoker/comm/job.h"
#include "stoker/formats/own_folders.h"
#include "stoker/recipe/resolve.h"
#include "stoker/trainer/train.h"

namespace stoker::cli {

namespace {

/// Returns the folders in which the command may have started a run before.
std::vector<fs::path> possible_runs(const TrainCommand& command) {
  if (!command.out.empty()) return {expand_home(command.out)};
  std::vector<fs::path> runs;
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator("runs", absent)) {
    if (path.filename().string().starts_with(resolve_path(command.recipe).stem().string() + "-")) runs.push_back(path);
  }
  return runs;
}

/// Loads the recipe. A run that has already started has saved the settings that its recipe inherited from `init.from`,
/// so it can be continued even if that source is gone.
Recipe load_for_training(const TrainCommand& command, const Registry& registry) {
  for (const fs::path& run : command.fresh ? std::vector<fs::path>() : possible_runs(command)) {
    const Json inherited = RunFolder::notes_in(run).value("inherited", Json());
    if (inherited.is_null()) continue;
    try {
      Recipe recipe = load_recipe(command.recipe, command.overrides, registry, inherited);
      if (!command.out.empty() || default_run_folder(recipe, std::nullopt) == run) return recipe;
    } catch (const InputError&) {
      continue;  // That run belongs to another recipe.
    }
  }
  return load_recipe(command.recipe, command.overrides, registry);
}

}  // namespace

int TrainCommand::run(const Registry& registry, const Group& group) const {
  ignore_broken_pipe();  // Ctrl-C ends a `| tee` first, and the run still has to save.
  const Recipe loaded = load_for_training(*this, registry);
  RunOptions options{.fresh = fresh,
                     .catch_signals = true,
                     .profile = profile,
                     .cooldown = cooldown,
                     .group = group,
                     .launch_id = Launcher::id()};
  if (stop_at.ends_with('%')) {
    options.stop_at_share = parse_number(trim(stop_at.substr(0, stop_at.size() - 1))).value_or(0) / 100;
    if (options.stop_at_share <= 0 || options.stop_at_share > 1)
      throw InputError("--stop-at takes a percentage above 0 and up to 100, such as 25%; got {}", stop_at);
  } else if (!stop_at.empty()) {
    Codec<std::optional<Duration>>::read({Value::scalar(stop_at), "--stop-at"}, registry, options.stop_at);
  }

  if (options.launch_id.empty()) {
    const int64_t ranks = loaded.parallel.shape(std::ssize(split(hosts, ','))).ranks();
    const bool needs_launcher = max_restarts > 0 || !hosts.empty();
    if (!Job::is_launched() && (ranks > 1 || needs_launcher))
      return Launcher{arguments, ranks, hosts, max_restarts}.run();
    if (needs_launcher)
      log::warn("--max-restarts and --hosts have no effect under mpirun or srun; start the job again to continue it");
  }
  if (!group.is_leader()) {
    train(loaded, registry, options);
    return 0;
  }

  if (!from.empty()) options.from = select_checkpoint(expand_home(from), "last");
  options.folder = expand_home(out);
  if (out.empty()) {
    const bool continues = from.empty() && is_run_folder(expand_home(recipe));
    options.folder = continues ? expand_home(recipe) : default_run_folder(loaded, options.from);
  }
  print_deferring_errors(options.folder.string() + '\n');
  const Outcome outcome = train(loaded, registry, options);
  print_deferring_errors(fit_to_stdout(outcome.summary) + '\n');
  if (outcome.ending == Outcome::Ending::kStopped || outcome.ending == Outcome::Ending::kSignalled) {
    log::info("to continue: stoker train {}", shell_quote(options.folder));
  }
  Launcher::report_success();
  return outcome.signal == 0 ? 0 : kSignalBase + outcome.signal;
}

}  // namespace stoker::cli
