// The trainer's side of a checkpoint: what goes into one, and how a run goes on from it.
#include <algorithm>

#include "stoker/base/trace.h"
#include "stoker/engine/state.h"
#include "stoker/formats/yaml.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/trainer/trainer.h"

namespace stoker {
namespace {

NamedTensors copy_to_host(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.detach().to(at::kCPU, /*non_blocking=*/false, /*copy=*/true);
  return tensors;
}

/// Hosts read their own copies of the recipe and the data, which might have drifted apart.
void expect_same_on_all_ranks(const Group& group, const std::string& what, const Json& own) {
  const std::vector<Json> all = group.gather(own);
  const auto odd = std::ranges::find_if(all, [&](const Json& other) { return other != all.front(); });
  if (odd != all.end())
    throw InputError("rank {} has read other {} than rank 0; give every host the same files", odd - all.begin(), what);
}

void restore_engine(Engine& engine, int64_t updates, const std::optional<Checkpoint>& checkpoint, bool is_branch) {
  std::optional<SafetensorsReader> file;
  if (checkpoint) file.emplace(checkpoint->folder() / Checkpoint::kOptimizerFile);
  engine.restore_state(updates, [&](const std::string& name, const at::Tensor& tensor) {
    if (const TensorEntry* entry = file ? file->find(name) : nullptr) {
      tensor.copy_(load_tensor(*file, *entry));
    } else if (!is_branch) {  // A branch may ask for state that its origin had no use for, such as momentum.
      throw InputError("the checkpoint's {} has no {}; branch off with --from to start that at zero",
                       Checkpoint::kOptimizerFile, name);
    }
  });
}

}  // namespace

void Trainer::save(bool as_step) {
  collect();
  const trace::Span span("checkpoint");
  const Scoped accounting(Accounting{.counts = false});
  checkpoints_.wait();  // Before copying, so that there is never more than one snapshot in memory.
  Snapshot snapshot;
  setup_.engine.with_final_weights([&] {
    snapshot.optimizer = setup_.engine.gather_state();
    if (group().is_leader()) snapshot.model = copy_to_host(setup_.model->state());
  });
  agreed_.hook_saves = false;
  if (as_step) {
    progress_.saved = position();
    has_unsaved_work_ = false;
  }
  if (!group().is_leader()) return;

  for (const auto& [name, tensor] : snapshot.model) expect_finite(tensor.sum().item<double>(), name, position().steps);
  snapshot.state = {{"step", position().steps},
                    {"updates", setup_.engine.updates()},
                    {"progress", progress_},
                    {"schedule", schedule_->state()},
                    {"hooks", hooks_.save()},
                    {"recipe", to_yaml(setup_.recipe.write())},
                    {"schema", setup_.schema},
                    {"data", data_fingerprint_},
                    {"loss_scale", setup_.engine.loss_scale().state()},
                    {"micro_batch", micro_batch_note()}};
  // The step's own name goes last, because a resume from it relies on the others being there.
  if (as_step) names_to_save_.push_back(CheckpointFolder::step_name(position().steps));
  checkpoints_.save(std::move(snapshot), std::exchange(names_to_save_, {}), setup_.recipe.checkpoint.keep);
}

void Trainer::start_from(const StartingPoint& start) {
  expect_same_on_all_ranks(group(), "data", data_fingerprint_);
  expect_same_on_all_ranks(group(), "settings", setup_.recipe.write().str());
  if (start.checkpoint && start.checkpoint->state().at("data") != data_fingerprint_) {
    const Source data = setup_.recipe.source.at("data");
    data.at(data.value.find("train") == nullptr ? "root" : "train")
        .fail(
            fmt::format("leads to other samples than {} was trained on; point it at the same data, or start anew with "
                        "--fresh or another --out",
                        start.checkpoint->folder().string()));
  }

  if (start.checkpoint) setup_.load_weights(start.checkpoint->folder() / Checkpoint::kModelFile);
  if (start.weights) setup_.import_weights(*start.weights);
  const Json shared = group().share({{"has_weights", start.checkpoint || start.weights},
                                     {"is_branch", start.is_branch},
                                     {"shortage", start.shortage},
                                     {"state", start.checkpoint ? start.checkpoint->state() : Json()}});
  if (shared["has_weights"]) broadcast_model(*setup_.model, group());
  if (!shared["state"].is_null()) {
    restore_engine(setup_.engine, shared["state"].at("updates"), start.checkpoint, shared["is_branch"]);
    restore(shared["state"], shared["is_branch"]);
  }
  if (setup_.recipe.train.engine.micro_batch_size.is_auto)
    settle_micro_batch_size(
        {shared["shortage"], shared["state"].is_null() ? Json() : shared["state"].at("micro_batch")});
  seconds_before_start_ = position().seconds;
  since_start_.restart();
  agree();
}

void Trainer::restore(const Json& state, bool is_branch) {
  setup_.engine.loss_scale().restore(state.at("loss_scale"));
  progress_ = state.at("progress");
  if (is_branch) {
    progress_ = {.now = position(), .logged = position(), .evaluated = position()};
    has_unsaved_work_ = true;
    return;
  }
  schedule_->restore(state.at("schedule"));
  hooks_.restore(state.at("hooks"));
}

Json Trainer::micro_batch_note(int64_t divisor) const {
  const std::optional<int64_t> size = setup_.engine.partition().micro_batch_size;
  if (!size || !setup_.recipe.train.engine.micro_batch_size.is_auto) return nullptr;
  const Source recipe{setup_.recipe.write(), ""};
  Json settings = {{"ranks", group().size()}, {"gpu", !setup_.engine.device().is_cpu()}};
  for (const char* key : {"parallel.zero", "train.memory_limit", "train.recompute", "train.precision", "train.kernels"})
    settings[key] = recipe.at(key).value.str();
  return {{"size", std::max<int64_t>(1, *size / divisor)}, {"settings", settings.dump()}};
}

/// A size that an earlier start settled stays, so that the run goes on bit for bit.
void Trainer::settle_micro_batch_size(const std::vector<Json>& notes) {
  Engine& engine = setup_.engine;
  engine.set_micro_batch_size(plan_.batch_size);
  const Json settings = micro_batch_note()["settings"];
  std::set<int64_t> sizes;
  for (const Json& note : notes) {
    if (note.is_object() && note.at("settings") == settings) sizes.insert(note.at("size").get<int64_t>());
  }
  if (!sizes.empty()) {
    engine.set_micro_batch_size(*sizes.begin());
    return;
  }
  const Batch share = dataset_->load(plan_.slots(plan_.heaviest_step(), {0, group().size()}));
  setup_.recipe.source.at("train").blame(
      [&] { engine.probe(share, setup_.recipe.loader.depth(engine.device()) * share.bytes()); });
  // Then a batch of more samples with no more tokens fits too.
  if (setup_.recipe.train.batch_size.in_tokens && engine.partition().micro_batch_size == share.size())
    engine.set_micro_batch_size(plan_.batch_size);
}

}  // namespace stoker
