#include "stoker/checkpoint/checkpointer.h"

#include "stoker/base/log.h"
#include "stoker/checkpoint/engine_saver.h"

namespace stoker {

Checkpointer::Checkpointer(Engine& engine, const fs::path& folder, std::optional<int64_t> keep)
    : group_(engine.group()), saver_(std::make_unique<EngineSaver>(engine, folder, keep)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): a failed save must be reported, or the caller would assume it succeeded.
Checkpointer::~Checkpointer() noexcept(false) {
  try {
    wait();
  } catch (const Error& error) {
    if (std::uncaught_exceptions() == exceptions_at_start_) throw;
    log::info("error: {}", error.what());
  }
}

Json Checkpointer::resume() {
  const bool is_leader = group_.is_leader();
  const std::optional<Checkpoint> checkpoint = is_leader ? saver_->folder().newest() : std::nullopt;
  const Json state = group_.share(checkpoint ? checkpoint->state() : Json());
  if (!state.is_null()) saver_->restore(checkpoint, state, /*is_branch=*/false);
  Json notes = state.is_null() ? Json::object() : state.value("notes", Json::object());
  notes["step"] = state.is_null() ? Json(0) : state.at("step");
  if (is_leader) saver_->folder().tidy(notes["step"]);
  return notes;
}

void Checkpointer::save(int64_t step, const Json& notes) {
  if (!notes.is_object()) throw Error("Checkpointer::save: the notes must be a JSON object; got {}", dump(notes));
  wait();
  if (group_.is_leader()) saver_->folder().tidy(step, "superseded");
  const std::string odd = saver_->write({CheckpointFolder::step_name(step)}, {{"step", step}, {"notes", notes}});
  if (!odd.empty())
    throw Diverged("training diverged: {} is not finite at step {}; lower the learning rate", odd, step);
}

void Checkpointer::wait() { saver_->folder().wait(); }

}  // namespace stoker
