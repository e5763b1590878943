#include "stoker/trainer/train.h"

#include "stoker/comm/job.h"
#include "stoker/formats/checksum.h"
#include "stoker/trainer/run_keeper.h"
#include "stoker/trainer/signals.h"

namespace stoker {

fs::path default_run_folder(const Recipe& recipe, const std::optional<Checkpoint>& from) {
  Crc32c hash;
  hash.add(recipe.write(Selection::kIdentity).str()).add(from ? from->fingerprint() : "");
  return fs::path("runs") / fmt::format("{}-{}", recipe.name, hash.hex());
}

Outcome train(const Recipe& recipe, const Registry& registry, const RunOptions& options) {
  const Group& group = options.group;
  if (const auto asked = recipe.parallel.data; asked && *asked != group.size()) {
    recipe.source.at("parallel.data")
        .fail(fmt::format("must be auto, or the number of ranks that were launched, {}; got {}", group.size(), *asked));
  }
  const auto keeper = group.is_leader() ? std::make_unique<RunKeeper>(recipe, registry, options) : nullptr;
  Setup setup(recipe, group);
  Trainer trainer(setup, options.folder);
  const StartingPoint start = keeper ? keeper->starting_point(trainer.plan()) : StartingPoint();
  trainer.start_from(start);

  const auto signals = options.catch_signals ? std::make_unique<SignalCatcher>() : nullptr;
  const std::optional<Outcome> earlier = keeper ? keeper->earlier_outcome(trainer) : std::nullopt;
  if (group.share(earlier.has_value())) return earlier.value_or(trainer.outcome(Outcome::Ending::kAlreadyFinished));

  // Only now, since starting up takes as long as it takes: a download, say.
  Job::set_timeout(recipe.parallel.timeout.seconds());
  if (keeper) keeper->begin(trainer, start);
  try {
    const Outcome outcome = trainer.run(options.stop_at);
    if (keeper) keeper->end(outcome);
    return outcome;
  } catch (const std::exception& error) {
    log::write(log::Level::kFileOnly, fmt::format("error: {}", error.what()));
    throw;
  }
}

}  // namespace stoker
