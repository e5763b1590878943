#include "stoker/trainer/train.h"

#include "stoker/base/exit_status.h"
#include "stoker/base/trace.h"
#include "stoker/comm/job.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/formats/checksum.h"
#include "stoker/planner/memory_check.h"
#include "stoker/recipe/resolve.h"
#include "stoker/trainer/builtins.h"
#include "stoker/trainer/cooldown.h"
#include "stoker/trainer/run_manager.h"
#include "stoker/trainer/signals.h"
#include "stoker/trainer/trainer.h"

namespace stoker {
namespace {

/// Gathers the trace events of all ranks, and writes them to `path` on rank 0. It is a collective.
void write_trace(const fs::path& path, const Group& group) {
  Json events = Json::array();
  for (const Json& part : group.gather(trace::Recording::events(group.rank())))
    events.insert(events.end(), part.begin(), part.end());
  if (!group.is_leader()) return;
  write_file_atomically(path, dump({{"traceEvents", events}}));
  log::info("wrote a trace to {}; open it in Perfetto", path.string());
}

bool is_retryable_out_of_memory(const std::exception& error) {
  const auto* reported = dynamic_cast<const ReportedFailure*>(&error);
  return reported != nullptr ? reported->failure().status == kRetryableOutOfMemory
                             : dynamic_cast<const RetryableOutOfMemory*>(&error) != nullptr;
}

}  // namespace

fs::path default_run_folder(const Recipe& recipe, const std::optional<Checkpoint>& from) {
  Crc32c hash;
  hash.add(recipe.write(Selection::kIdentity).str()).add(from ? from->fingerprint() : "");
  return fs::path("runs") / fmt::format("{}-{}", recipe.name, hash.hex());
}

Outcome train(const Recipe& recipe, const Registry& registry, const RunOptions& options) {
  const Group& group = options.group;
  const InitialWeights initial(recipe);
  const auto manager = group.is_leader() ? std::make_unique<RunManager>(recipe, initial, registry, options) : nullptr;
  const Json saved_schema = group.share(manager ? manager->saved_schema() : Json());
  std::unique_ptr<DataSource> data = build_data(recipe, initial, saved_schema);
  refuse_unless_it_fits(recipe, *data, group);
  Setup setup(recipe, std::move(data), group, saved_schema);
  if (manager) manager->refuse_selection_on_test(setup.schema);
  Trainer trainer(setup, options.folder);
  StartingPoint start = manager ? manager->starting_point(trainer.plan()) : StartingPoint();
  if (manager) start.out_of_memory_note = manager->out_of_memory_note();
  trainer.start_from(start);

  const auto signals = options.catch_signals ? std::make_unique<SignalCatcher>() : nullptr;
  const std::optional<Outcome> earlier = manager ? manager->earlier_outcome(trainer) : std::nullopt;
  if (group.share(earlier.has_value())) return earlier.value_or(trainer.outcome(Outcome::Ending::kAlreadyFinished));

  // The timeout is set only now, because startup can take arbitrarily long, for example to download data.
  Job::set_timeout(recipe.parallel.timeout.seconds());
  if (manager) manager->begin(trainer, start);
  const fs::path leaders_folder = group.share(options.folder.string()).get<std::string>();
  try {
    const auto recording = options.profile ? std::make_unique<trace::Recording>() : nullptr;
    Outcome outcome = trainer.run(options.stop_at, options.stop_at_share);
    if (recording) write_trace(options.folder / RunFolder::kTraceFile, group);
    if (options.cooldown && outcome.ending == Outcome::Ending::kStopped) {
      outcome.cooldown = cool_down(setup, trainer);
      outcome.signal = std::ranges::max(group.gather(SignalCatcher::caught())).get<int>();
      if (outcome.signal != 0) outcome.ending = Outcome::Ending::kSignalled;
    }
    if (manager) manager->end(outcome);
    // A barrier: a rank that exited on a signal would end the job before the last checkpoint is written.
    group.gather(nullptr);
    return outcome;
  } catch (const std::exception& error) {
    log::write(log::Level::kFileOnly, fmt::format("error: {}", error.what()));
    // The leader may be waiting inside NCCL, where no report reaches it. So the rank that ran out of memory writes the
    // note itself if it can, and then has no reason to wait long for the leader; see `Job::report`.
    if (is_retryable_out_of_memory(error) && RunManager::note_out_of_memory(leaders_folder, setup))
      Job::set_timeout(Job::kReportSeconds);
    throw;
  }
}

Outcome train(const Recipe& recipe, RunOptions options) {
  Registry registry = builtin_components();
  registry.adopt(recipe.name, recipe.write());
  const Recipe checked = load_recipe(recipe.name, {}, registry);
  if (options.folder.empty()) {
    options.folder = default_run_folder(checked, options.from);
    log::info("run: {}", options.folder.string());
  }
  return train(checked, registry, options);
}

}  // namespace stoker
