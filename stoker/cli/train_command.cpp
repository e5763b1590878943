#include <csignal>
#include <cstdio>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/launcher.h"
#include "stoker/comm/job.h"
#include "stoker/trainer/recipe_files.h"
#include "stoker/trainer/run_folder.h"
#include "stoker/trainer/saved_run.h"
#include "stoker/trainer/train.h"

namespace stoker::cli {

int TrainCommand::run(const Registry& registry, const Group& group) const {
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C ends a `| tee` first, and the run still has to save.
  const Recipe loaded = load_recipe(recipe, overrides, registry);
  RunOptions options{
      .fresh = fresh, .catch_signals = true, .profile = profile, .group = group, .launch_id = Launcher::id()};
  if (!stop_at.empty())
    Codec<std::optional<Duration>>::read({Value::scalar(stop_at), "--stop-at"}, registry, options.stop_at);

  if (options.launch_id.empty()) {
    const int64_t ranks = loaded.parallel.shape(std::ssize(split(hosts, ','))).ranks();
    const bool asks_launcher = max_restarts > 0 || !hosts.empty();
    if (!Job::is_launched() && (ranks > 1 || asks_launcher))
      return Launcher{arguments, ranks, hosts, max_restarts}.run();
    if (asks_launcher)
      log::warn("--max-restarts and --hosts have no effect under mpirun or srun; start the job again to continue it");
  }
  if (!group.is_leader()) {
    train(loaded, registry, options);
    return 0;
  }

  if (!from.empty()) options.from = select_checkpoint(expand_home(from), "last");
  options.folder = expand_home(out);
  if (out.empty()) {
    const bool continues = from.empty() && RunFolder::holds_run(expand_home(recipe));
    options.folder = continues ? expand_home(recipe) : default_run_folder(loaded, options.from);
  }
  print_line(options.folder);
  const Outcome outcome = train(loaded, registry, options);
  print_line(outcome.summary);
  if (outcome.ending == Outcome::Ending::kStopped || outcome.ending == Outcome::Ending::kSignalled) {
    log::info("to continue: stoker train {}", shell_quote(options.folder));
  }
  return outcome.signal == 0 ? 0 : kSignalBase + outcome.signal;
}

}  // namespace stoker::cli
