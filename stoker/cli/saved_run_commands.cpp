#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/cli/commands.h"
#include "stoker/trainer/saved_run.h"

namespace stoker::cli {

Checkpoint pick_checkpoint(const std::string& run, const std::string& which) {
  Checkpoint checkpoint = select_checkpoint(expand_home(run), which);
  log::info("using {}, from step {}", checkpoint.folder().string(), checkpoint.step());
  return checkpoint;
}

int EvalCommand::run(const Registry& registry, const Group& group) const {
  Split chosen = Split::kEval;
  Codec<Split>::read({Value::scalar(split), "--split"}, registry, chosen);
  Json result = evaluate(pick_checkpoint(folder, checkpoint), chosen, overrides, registry, group);
  if (!group.is_leader()) return 0;
  if (json) {
    fmt::println("{}", dump(result));
    return 0;
  }
  result.erase("checkpoint");
  for (const auto& [name, value] : result.items()) {
    if (value.is_number_float()) {
      fmt::println("{:<14} {:.4f}", name, value.get<double>());
    } else {
      fmt::println("{:<14} {}", name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  return 0;
}

int ExportCommand::run(const Registry& registry) const {
  const fs::path destination = expand_home(target);
  for (const std::string& name : export_model(pick_checkpoint(folder, checkpoint), destination, registry)) {
    fmt::println("{}", (destination / name).string());
  }
  return 0;
}

}  // namespace stoker::cli
