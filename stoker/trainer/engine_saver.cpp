#include "stoker/trainer/engine_saver.h"

#include "stoker/engine/scattered.h"
#include "stoker/runtime/allocator.h"

namespace stoker {

void EngineSaver::restore(const std::optional<Checkpoint>& checkpoint, const Json& state, bool is_branch) {
  load_saved_weights(engine_, checkpoint);
  std::optional<SafetensorsReader> file;
  if (checkpoint) file.emplace(checkpoint->optimizer_file());
  const Scattered rest = engine_.state();
  TensorFeed feed;
  for (const auto& [name, tensor] : file ? rest.outline() : NamedTensors()) {
    if (const TensorEntry* entry = file ? file->find(name) : nullptr) {
      feed[name] = [&file, entry] { return load_tensor(*file, *entry); };
    } else if (!is_branch && state.at("updates") != 0) {
      // A branch may ask for state that its origin had no use for, such as momentum.
      throw InputError("the checkpoint's {} has no {}; branch off with --from to start that at zero",
                       Checkpoint::kOptimizerFile, name);
    }
  }
  rest.fill(feed);
  engine_.resume(state.at("updates"));
  engine_.loss_scale().restore(state.at("loss_scale"));
}

std::string EngineSaver::write(const std::vector<std::string>& names, Json state) {
  const Scoped accounting(Accounting{.counts = false});
  folder_.wait();  // Before copying, so that there is never more than one snapshot in memory.
  state.update({{"updates", engine_.updates()},
                {"loss_scale", engine_.loss_scale().state()},
                {"keep", keep_ ? Json(*keep_) : Json()}});
  const bool needs_optimizer = engine_.updates() > 0 || !state.value("autosave", false);
  std::string odd;
  engine_.with_final_weights([&] {
    const Scattered weights = engine_.weights();
    const Scattered rest = engine_.state();
    const TensorStream optimizer = needs_optimizer ? rest.stream() : TensorStream::of({});
    odd = weights.find_not_finite();
    if (!odd.empty()) return;
    if (!engine_.splits_model()) {
      Snapshot snapshot{weights.stream().buffered(), optimizer.buffered(), state};
      if (engine_.group().is_leader()) folder_.save(std::move(snapshot), names, keep_);
    } else if (engine_.group().is_leader()) {
      folder_.write({weights.stream(), optimizer, state}, names, keep_);
    } else {
      for (size_t i = 0; i < names.size(); ++i) {
        weights.stream().pour({});
        optimizer.pour({});
      }
    }
  });
  return odd;
}

void load_saved_weights(Engine& engine, const std::optional<Checkpoint>& checkpoint) {
  const NamedTensors outline = engine.weights().outline();
  const auto reader = engine.group().is_leader() && checkpoint
                          ? std::make_unique<SafetensorsReader>(checkpoint->model_file())
                          : nullptr;
  engine.load_weights(reader ? feed_for(outline, *reader) : TensorFeed());
}

}  // namespace stoker
