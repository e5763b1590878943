// The trainer's side of a checkpoint: what goes into one, and how a run goes on from it.
#include <algorithm>

#include "stoker/base/trace.h"
#include "stoker/base/unicode.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/formats/yaml.h"
#include "stoker/trainer/forecaster.h"
#include "stoker/trainer/trainer.h"

namespace stoker {
namespace {

/// Hosts read their own copies of the recipe and the data, which might have drifted apart.
void expect_same_on_all_ranks(const Group& group, const std::string& what, const Json& own) {
  const std::vector<Json> all = group.gather(own);
  const auto odd = std::ranges::find_if(all, [&](const Json& other) { return other != all.front(); });
  if (odd != all.end())
    throw InputError("rank {} has read other {} than rank 0; give every host the same files", odd - all.begin(), what);
}

/// Ranks that share a model cannot try a size and fail alone, so for them it is foreseen. Collective.
int64_t forecast_micro_batch_size(const Setup& setup) {
  const Engine& engine = setup.engine;
  const std::optional<int64_t> limit = engine.budget().bytes();
  if (!limit)
    throw OptionError("micro_batch_size",
                      "is auto, for which a model split over GPUs needs train.memory_limit; set one of them");
  ParallelOptions parallel = setup.recipe.parallel;
  parallel.data = engine.mesh().data.size();
  const int64_t own = Forecaster(setup.recipe, *setup.data).automatic_micro_batch_size(parallel, *limit);
  if (own == 0) {
    throw OptionError("micro_batch_size", "is auto, but even one sample does not fit {}. {}", engine.budget().str(),
                      engine.budget().remedies(1));
  }
  return std::ranges::min(engine.group().gather(own));
}

}  // namespace

void Trainer::save(SaveAs kind) {
  collect();
  const trace::Span span("checkpoint");
  agreed_.hook_saves = false;
  if (kind == SaveAs::kStep) {
    progress_.saved = position();
    has_unsaved_work_ = false;
  }
  if (kind != SaveAs::kHooksOnly) {
    seconds_at_save_ = position().seconds;
    // The step's own name goes last, because a resume from it relies on the others being there.
    names_to_save_.push_back(CheckpointFolder::step_name(position().steps));
  }
  const std::vector<std::string> names = group().share(std::exchange(names_to_save_, {}));
  Json saved = state();
  if (kind == SaveAs::kAutosave) saved["autosave"] = true;
  if (const std::string odd = checkpoints_.write(names, saved); !odd.empty()) expect_finite(NAN, odd, position().steps);
}

/// It is due if one more step like the last would pass the limit.
bool Trainer::is_autosave_due() {
  const double now = position().seconds;
  const double last_step = now - std::exchange(seconds_at_last_step_, now);
  const CheckpointOptions& options = recipe().checkpoint;
  return options.every && options.autosave && last_step > 0 &&
         now + last_step - seconds_at_save_ >= options.autosave->seconds();
}

Json Trainer::state() const {
  Json all = {{"step", position().steps},
              {"progress", progress_},
              {"schedule", schedule_->state()},
              {"hooks", hooks_.save()},
              {"recipe", to_yaml(recipe().write())},
              {"schema", setup_.schema},
              {"data", data_fingerprint_},
              {"micro_batch", micro_batch_note()}};
  if (evaluation_.contains("step") && evaluation_["step"] == position().steps) all["evaluation"] = evaluation_;
  if (const std::string& file = agreed_.unreadable_file; !file.empty() && group().is_leader())
    all["unreadable"] = {{"file", printable(file)}, {"data", setup_.data->fingerprint_without(file)}};
  return all;
}

/// A file that stopped the run by being unreadable may have been replaced since.
void Trainer::check_same_data(const Checkpoint& checkpoint) const {
  const Json& state = checkpoint.state();
  const Json unreadable = state.value("unreadable", Json());
  if (state.at("data") == data_fingerprint_) return;
  if (!unreadable.is_null() &&
      unreadable.at("data") == setup_.data->fingerprint_without(unreadable.at("file").get<std::string>()))
    return;
  const std::string way_back = unreadable.is_null() ? "point it at the same data"
                                                    : fmt::format(
                                                          "only {} may have changed, and it must be there (an empty "
                                                          "file will do, with data.skip_unreadable=true)",
                                                          unreadable.at("file").get<std::string>());
  const Source data = recipe().source.at("data");
  data.at(data.value.find("train") == nullptr ? "root" : "train")
      .fail(fmt::format("leads to other samples than {0} was trained on; {1}. To go on from those weights with the new "
                        "data, use another --out and init.from={0}. To start anew, add --fresh",
                        checkpoint.folder().string(), way_back));
}

void Trainer::start_from(const StartingPoint& start) {
  expect_same_on_all_ranks(group(), "data", data_fingerprint_);
  expect_same_on_all_ranks(group(), "settings", recipe().write().str());
  if (start.checkpoint) check_same_data(*start.checkpoint);
  const Json shared = group().share({{"has_weights", start.weights.has_value()},
                                     {"is_branch", start.is_branch},
                                     {"shortage", start.shortage},
                                     {"state", start.checkpoint ? start.checkpoint->state() : Json()}});
  has_imported_weights_ = shared["has_weights"];
  if (has_imported_weights_) setup_.import_weights(start.weights);
  if (!shared["state"].is_null()) {
    checkpoints_.restore(start.checkpoint, shared["state"], shared["is_branch"]);
    restore(shared["state"], shared["is_branch"]);
  }
  if (recipe().train.engine.micro_batch_size.is_auto)
    settle_micro_batch_size(
        {shared["shortage"], shared["state"].is_null() ? Json() : shared["state"].at("micro_batch")});
  seconds_before_start_ = seconds_at_save_ = seconds_at_last_step_ = position().seconds;
  since_start_.restart();
  agree();
}

void Trainer::restore(const Json& state, bool is_branch) {
  progress_ = state.at("progress");
  if (is_branch) {
    progress_ = {.now = position(), .logged = position(), .evaluated = position()};
    has_unsaved_work_ = true;
    return;
  }
  evaluation_ = state.value("evaluation", Json());
  schedule_->restore(state.at("schedule"));
  hooks_.restore(state.at("hooks"));
}

Json Trainer::micro_batch_note(int64_t divisor) const {
  const std::optional<int64_t> size = setup_.engine.partition().micro_batch_size;
  if (!size || !recipe().train.engine.micro_batch_size.is_auto) return nullptr;
  const Source recipe{setup_.recipe.write(), ""};
  Json settings = {{"ranks", group().size()}, {"gpu", !setup_.engine.device().is_cpu()}};
  for (const char* key :
       {"parallel.zero", "parallel.tensor", "parallel.pipeline", "parallel.schedule", "parallel.stages",
        "train.memory_limit", "train.recompute", "train.precision", "train.kernels"})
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
  if (engine.splits_model()) {
    engine.set_micro_batch_size(recipe().source.at("train").blame([&] { return forecast_micro_batch_size(setup_); }));
    return;
  }
  const Batch share = dataset_->load(plan_.slots(plan_.heaviest_step(), {0, group().size()}));
  recipe().source.at("train").blame(
      [&] { engine.probe(share, recipe().loader.depth(engine.device()) * share.bytes()); });
  // Then a batch of more samples with no more tokens fits too.
  if (recipe().train.batch_size.in_tokens && engine.partition().micro_batch_size == share.size())
    engine.set_micro_batch_size(plan_.batch_size);
}

}  // namespace stoker
