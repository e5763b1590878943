#include "stoker/base/log.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/trainer/hooks/usual.h"
#include "stoker/trainer/trainer.h"

namespace stoker {
namespace {

class Console final : public Hook {
 public:
  int priority() const override { return kReporting; }

  void on_start(Trainer& trainer) override { bar_ = std::make_unique<ProgressBar>(trainer.share_done()); }

  void on_step(Trainer& trainer) override {
    if (bar_->is_due()) bar_->draw(trainer.share_done(), fmt::format("epoch {}", trainer.epoch()), latest_);
  }

  void on_record(Trainer& trainer, const Record& record) override {
    const std::string rate = format_count(std::llround(record.samples_per_second())) + " samples/s";
    const std::string line = fmt::format("epoch {}  step {}  {:5}  {}", record.epoch, record.step, label(record),
                                         format_metrics(record.metrics));
    if (record.kind != Record::Kind::kSteps) {
      log::info("{}  {}  in {}", line, rate, format_seconds(record.stretch.seconds));
      return;
    }
    // On a terminal the bar stands in for these lines.
    latest_ = fmt::format("loss {:.4f}  {}", record.stretch.totals.loss(), rate);
    log::write(log::is_interactive() ? log::Level::kFileOnly : log::Level::kInfo,
               fmt::format("{}  lr {:.3g}  {}  {}", line, record.lr, rate, bar_->time_left(trainer.share_done())));
  }

  void on_end(Trainer& /*trainer*/) override { bar_.reset(); }

 private:
  static std::string_view label(const Record& record) {
    if (record.is_evaluation()) return "eval";
    return record.kind == Record::Kind::kEpoch ? "train" : "";
  }

  std::unique_ptr<ProgressBar> bar_;
  std::string latest_;
};

}  // namespace

std::unique_ptr<Hook> make_console_hook() { return std::make_unique<Console>(); }

}  // namespace stoker
