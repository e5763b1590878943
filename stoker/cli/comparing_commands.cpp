#include <csignal>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/cli/commands.h"
#include "stoker/experiments/sweep_runner.h"
#include "stoker/report/page.h"
#include "stoker/trainer/signals.h"

namespace stoker::cli {

int SweepCommand::run(const Registry& registry) const {
  ignore_broken_pipe();
  const Sweep loaded = load_sweep(sweep, overrides, registry);
  const fs::path folder = out.empty() ? fs::path("runs") / (loaded.name + "-" + loaded.base_hash) : expand_home(out);
  print_deferring_errors(folder.string() + '\n');

  const SignalCatcher signals;
  const report::SweepLog results = run_sweep(loaded, folder, fs::read_symlink("/proc/self/exe"));
  print_deferring_errors(results.ranking(folder));
  const bool has_winner = std::ranges::count(results.trials, "finished", &report::SweepLog::Trial::status) > 0;
  if (has_winner)
    log::info("the winner{} is {}", SignalCatcher::caught() != 0 ? " so far" : "", results.winner(folder).string());
  log::info("see {} and {}", (folder / report::kPageFile).string(), (folder / report::SweepLog::kResultsFile).string());
  if (SignalCatcher::caught() != 0) {
    log::info("the same command continues the sweep");
    return kSignalBase + SignalCatcher::caught();
  }
  return has_winner ? 0 : kFailure;
}

int ReportCommand::run() const {
  std::vector<fs::path> paths;
  paths.reserve(folders.size());
  for (const std::string& folder : folders) paths.push_back(expand_home(folder));
  const fs::path default_target = (paths.size() == 1 ? paths.front() : fs::path()) / report::kPageFile;
  const fs::path target = out.empty() ? default_target : expand_home(out);
  if (fs::is_directory(target)) throw InputError("--out must name a file; {} is a folder", target.string());
  report::write_page(paths, target);
  print_line(target);
  return 0;
}

}  // namespace stoker::cli
