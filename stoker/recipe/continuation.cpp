#include "stoker/recipe/continuation.h"

#include <algorithm>
#include <array>

#include "stoker/base/log.h"
#include "stoker/checkpoint/programs.h"
#include "stoker/formats/yaml.h"

namespace stoker {
namespace {

std::vector<Difference> defining_differences(const Recipe& before, const Recipe& now) {
  return differences(before.write(Selection::kDefining), now.write(Selection::kDefining));
}

std::string list(const std::vector<Difference>& changes, const Recipe& now) {
  std::string text;
  for (const auto& [key, before, after] : changes) {
    const std::string place = now.source.at(key).value.origin.place;
    text += fmt::format("\n  {} was {} and is now {}{}", key, before, after, place.empty() ? "" : " (" + place + ")");
  }
  return text;
}

[[noreturn]] void refuse_resume(const std::vector<Difference>& changes, const Recipe& now, const fs::path& folder) {
  throw InputError(
      "{} holds a run with another recipe:{}\nUndo the change to continue it, start over with --fresh, or "
      "branch off with --from CHECKPOINT and another --out",
      folder.string(), list(changes, now));
}

}  // namespace

Recipe recipe_of(const Checkpoint& checkpoint, const Registry& registry) {
  if (!checkpoint.state().contains("recipe")) {
    throw InputError("{} comes from a program's own loop, and has no recipe; take its weights with init.from",
                     checkpoint.folder().string());
  }
  const std::string name = "the recipe in " + (checkpoint.folder() / Checkpoint::kStateFile).string();
  Value recipe = parse_yaml(checkpoint.state().at("recipe"), name);
  use_kept_programs(recipe, run_of_checkpoint(checkpoint.folder()));
  return Recipe::read(recipe, registry);
}

void check_resumable(const Recipe& before, const Recipe& now, const fs::path& folder) {
  std::vector<Difference> changes = defining_differences(before, now);
  // `fastest` may be replaced by any precision that it can stand for, since their checkpoints are the same.
  constexpr std::array kFastestOnes{Precision::kFp32, Precision::kBf16, Precision::kInt16};
  if (before.train.engine.precision == Precision::kFastest &&
      std::ranges::count(kFastestOnes, now.train.engine.precision) > 0)
    std::erase_if(changes, [](const Difference& change) { return change.key == "train.precision"; });
  if (!changes.empty()) refuse_resume(changes, now, folder);
}

void check_duration(const Recipe& before, const Recipe& now, const BatchPlan& plan, const fs::path& folder) {
  const Duration old = before.train.duration_for(plan);
  const Duration current = now.train.duration_for(plan);
  const auto length = [&](const Duration& duration) {
    return duration.is_time() ? duration.seconds() : static_cast<double>(plan.steps_in(duration));
  };
  if (old.is_time() == current.is_time()) {
    if (length(current) < length(old)) refuse_resume({{"train.duration", old.str(), current.str()}}, now, folder);
    if (length(current) == length(old)) return;
  }
  log::info("train.duration was {} and is now {}; a schedule that depends on the end is stretched", old.str(),
            current.str());
}

void check_branchable(const Recipe& before, const Recipe& now, const fs::path& checkpoint) {
  constexpr std::array kFixed{"task.type",      "data.type",        "data.limit.train", "data.holdout",
                              "data.classes",   "data.epoch_size",  "train.ema",        "model",
                              "optimizer.type", "train.batch_size", "loader.drop_last", "lora"};
  std::vector<Difference> changes = defining_differences(before, now);
  std::erase_if(changes, [&](const Difference& change) {
    return std::ranges::none_of(kFixed, [&](const char* key) { return change.key.starts_with(key); });
  });
  if (!changes.empty()) {
    throw InputError(
        "the optimizer state and position in {} do not fit this recipe:{}\nUndo the change, or take the "
        "weights alone with init.from",
        checkpoint.string(), list(changes, now));
  }
}

}  // namespace stoker
