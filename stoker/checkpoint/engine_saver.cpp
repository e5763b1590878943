#include "stoker/checkpoint/engine_saver.h"

#include "stoker/parallel/sharded_state_dict.h"
#include "stoker/runtime/allocator.h"

namespace stoker {

void EngineSaver::restore(const std::optional<Checkpoint>& checkpoint, const Json& state, bool is_branch) {
  load_saved_weights(tensors_, checkpoint);
  const auto file = checkpoint ? std::make_unique<SafetensorsReader>(checkpoint->optimizer_file()) : nullptr;
  const ShardedStateDict rest = tensors_.optimizer();
  LazyStateDict saved;
  for (const auto& [name, tensor] : file ? rest.metadata() : NamedTensors()) {
    if (const TensorEntry* entry = file ? file->find(name) : nullptr) {
      if (tensor.sizes() != entry->shape) {
        throw InputError(
            "the optimizer state in {} does not fit this recipe: {} has the shape {}, and the optimizer needs {}. Undo "
            "the change to the optimizer's options, or take the weights alone with init.from",
            file->path().parent_path().string(), name, entry->shape, tensor.sizes().vec());
      }
      saved[name] = [&file, entry] { return load_tensor(*file, *entry); };
    } else if (!is_branch && state.at("updates") != 0) {
      // Only a branch may need state that the original run did not have, such as momentum.
      throw InputError("the checkpoint's {} has no {}; branch off with --from to start that at zero",
                       Checkpoint::kOptimizerFile, name);
    }
  }
  rest.load(saved);
  engine_.resume(state.at("updates"));
  engine_.loss_scale().restore(state.at("loss_scale"));
}

std::string EngineSaver::write(const std::vector<std::string>& names, Json state) {
  const Scoped accounting(Accounting{.counts = false});
  folder_.wait();  // Wait before copying, so that there is never more than one snapshot in memory.
  state.update({{"updates", engine_.updates()},
                {"loss_scale", engine_.loss_scale().state()},
                {"keep", keep_ ? Json(*keep_) : Json()}});
  const bool needs_optimizer = engine_.updates() > 0 || !state.value("autosave", false);
  std::string not_finite;
  engine_.with_final_weights([&] {
    const ShardedStateDict weights = tensors_.weights();
    const ShardedStateDict rest = tensors_.optimizer();
    const TensorStream optimizer = needs_optimizer ? rest.stream() : TensorStream::of({});
    not_finite = weights.find_not_finite();
    if (!not_finite.empty()) return;
    if (!engine_.splits_model()) {
      Snapshot snapshot{weights.stream().buffered(), optimizer.buffered(), state};
      if (engine_.group().is_leader()) folder_.save(std::move(snapshot), names, keep_);
    } else if (engine_.group().is_leader()) {
      folder_.write({weights.stream(), optimizer, state}, names, keep_);
    } else {
      for (size_t i = 0; i < names.size(); ++i) {
        weights.stream().for_each({});
        optimizer.for_each({});
      }
    }
  });
  return not_finite;
}

void load_saved_weights(EngineState& tensors, const std::optional<Checkpoint>& checkpoint) {
  const NamedTensors metadata = tensors.weights().metadata();
  const auto reader = checkpoint ? std::make_unique<SafetensorsReader>(checkpoint->model_file()) : nullptr;
  tensors.load_weights(reader ? state_dict_for(metadata, *reader) : LazyStateDict());
}

}  // namespace stoker
