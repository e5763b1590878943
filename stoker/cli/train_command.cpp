#include <csignal>
#include <cstdio>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/trainer/recipe_files.h"
#include "stoker/trainer/run_folder.h"
#include "stoker/trainer/saved_run.h"
#include "stoker/trainer/train.h"

namespace stoker::cli {
namespace {

/// At once, and with no error if the reader has gone: the run matters more than the line.
void print_line(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

}  // namespace

int TrainCommand::run(const Registry& registry) const {
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C ends a `| tee` first, and the run still has to save.
  const Recipe loaded = load_recipe(recipe, overrides, registry);
  RunOptions options{.fresh = fresh, .catch_signals = true};
  if (!from.empty()) options.from = select_checkpoint(expand_home(from), "last");
  if (!stop_at.empty())
    Codec<std::optional<Duration>>::read({Value::scalar(stop_at), "--stop-at"}, registry, options.stop_at);
  if (!out.empty()) {
    options.folder = expand_home(out);
  } else if (from.empty() && RunFolder::holds_run(expand_home(recipe))) {
    options.folder = expand_home(recipe);
  } else {
    options.folder = default_run_folder(loaded, options.from);
  }

  print_line(options.folder);
  const Outcome outcome = train(loaded, registry, options);
  const bool is_paused = outcome.ending == Outcome::Ending::kStopped || outcome.ending == Outcome::Ending::kSignalled;
  print_line(outcome.summary);
  if (is_paused) log::info("to continue: stoker train {}", shell_quote(options.folder));
  return outcome.signal == 0 ? 0 : 128 + outcome.signal;
}

}  // namespace stoker::cli
