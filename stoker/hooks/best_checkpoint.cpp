#include "stoker/base/log.h"
#include "stoker/checkpoint/checkpoint_folder.h"
#include "stoker/hooks/default_hooks.h"

namespace stoker {
namespace {

/// Saves a checkpoint whenever the watched metric improves. The best value so far is read from the best checkpoint on
/// disk, and not from the checkpoint that the run resumes from. The latter may be older, or may have been written while
/// `checkpoint.best` named another metric.
class BestCheckpoint final : public Hook {
 public:
  BestCheckpoint(const WatchOptions& options, const Context& context)
      : watch_(options, context.metrics),
        folder_(CheckpointFolder(context.folder).path() / CheckpointFolder::best_name(watch_.metric())) {}

  void on_start(Run& /*run*/) override {
    if (!fs::exists(folder_)) return;
    try {
      const Json states = Checkpoint(folder_).state().at("hooks");
      if (states.contains(state_key())) {
        watch_.restore(states[state_key()]);
      } else {
        CheckpointFolder::set_aside(folder_, "checkpoint.best now has the opposite mode");
      }
    } catch (const DamagedCheckpoint& damage) {
      CheckpointFolder::set_aside(folder_, damage.what());
    }
  }

  void on_record(Run& run, const Record& record) override {
    if (!record.is_evaluation() || record.interim) return;
    if (watch_.observe(record.metrics, record.step) || watch_.break_tie(record.metrics, record.step))
      run.save_as(folder_.filename());
  }

  void on_end(Run& /*run*/) override {
    if (watch_.has_observed()) log::info("best: {}", watch_.best());
  }

  std::string state_key() const override { return "best:" + watch_.key(); }
  Json save() override { return watch_.state(); }

 private:
  Watch watch_;
  fs::path folder_;
};

}  // namespace

std::unique_ptr<Hook> make_best_checkpoint_hook(const WatchOptions& options, const Hook::Context& context) {
  return std::make_unique<BestCheckpoint>(options, context);
}

}  // namespace stoker
