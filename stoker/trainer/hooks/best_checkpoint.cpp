#include "stoker/base/log.h"
#include "stoker/trainer/checkpoint_folder.h"
#include "stoker/trainer/hooks/usual.h"
#include "stoker/trainer/hooks/watching.h"

namespace stoker {
namespace {

class BestCheckpoint final : public WatchingHook {
 public:
  BestCheckpoint(const WatchOptions& options, const Context& context) : WatchingHook("best", options, context) {}

  void on_end(Run& /*run*/) override { log::info("best: {}", watch().best()); }

 private:
  void on_gain(Run& run) override { run.save_as(CheckpointFolder::best_name(watch().metric())); }
};

}  // namespace

std::unique_ptr<Hook> make_best_checkpoint_hook(const WatchOptions& options, const Hook::Context& context) {
  return std::make_unique<BestCheckpoint>(options, context);
}

}  // namespace stoker
