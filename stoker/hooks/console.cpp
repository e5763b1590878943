#include "stoker/base/log.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/hooks/default_hooks.h"

namespace stoker {
namespace {

/// The `Console` hook logs each record of metrics, and draws the progress bar.
class Console final : public Hook {
 public:
  int priority() const override { return kReporting; }

  void on_start(Run& run) override { bar_ = std::make_unique<ProgressBar>(run.share_done()); }

  void on_step(Run& run) override {
    if (bar_->is_due()) bar_->draw(run.share_done(), fmt::format("epoch {}", run.epoch()), bar_detail_);
  }

  void on_record(Run& run, const Record& record) override {
    const std::string rate = describe_rate(record);
    const std::string line = fmt::format("epoch {}  step {}  {:5}  {}", record.epoch, record.step, label(record),
                                         format_metrics(record.metrics));
    if (record.kind != Record::Kind::kSteps) {
      log::info("{}  {}  in {}", line, rate, format_seconds(record.measured.seconds));
      if (record.kind == Record::Kind::kEpoch) warn_if_loader_is_slow(record.measured);
      return;
    }
    // On a terminal the progress bar shows these figures, so the line goes only to the log file.
    const std::string usage = describe_usage(record.measured);
    bar_detail_ = fmt::format("{}  {}  {}", format_metrics(first_metrics(record.metrics)), rate, usage);
    log::write(log::is_interactive() ? log::Level::kFileOnly : log::Level::kInfo,
               fmt::format("{}  {}  {}  {}  {}", line, describe_optimizer(record.state), rate, usage,
                           bar_->time_left(run.share_done())));
    warn_if_loader_is_slow(record.measured);
  }

  void on_end(Run& /*run*/) override { bar_.reset(); }

 private:
  static std::string_view label(const Record& record) {
    if (record.is_evaluation()) return "eval";
    return record.kind == Record::Kind::kEpoch ? "train" : "";
  }

  static std::string describe_optimizer(const Json& state) {
    std::string text = fmt::format("lr {:.3g}", state.value("lr", 0.0));
    if (!state.contains("layers_refreshed")) return text;
    return text + fmt::format("  layers: {} refreshed, {} kept, {} frozen", state["layers_refreshed"].dump(),
                              state["layers_kept"].dump(), state["layers_frozen"].dump());
  }

  static std::string describe_rate(const Record& record) {
    const auto format_rate = [](double rate) {
      return rate < 10 ? fmt::format("{:.2g}", rate) : format_count(std::llround(rate));
    };
    if (record.metrics.contains("input_tokens"))
      return format_rate(record.text_rates().at("tokens_per_second").get<double>()) + " tokens/s";
    const std::string samples = format_rate(record.samples_per_second());
    const Json words = record.text_rates().value("words_per_second", Json());
    if (words.is_null()) return samples + " samples/s";
    return fmt::format("{} sentences/s  {} words/s", samples, format_rate(words.get<double>()));
  }

  /// Returns the loss and the next metric, which is all that the progress bar has room for.
  static Metrics first_metrics(Metrics metrics) {
    while (metrics.size() > 2) metrics.erase(std::prev(metrics.end()));
    return metrics;
  }

  static std::string describe_usage(const Measurements& measured) {
    const Json fields = measured.readings.fields();
    const bool has_gpu = fields.contains("device_name");
    const int64_t bytes = has_gpu ? measured.readings.device_memory_used_bytes : measured.peak_memory_bytes;
    return fmt::format("{} {:.0f}% {}", has_gpu ? "GPU" : "CPU",
                       100 * fields.value(has_gpu ? "device_utilization" : "cpu_utilization", 0.0),
                       format_bytes(static_cast<double>(bytes)));
  }

  void warn_if_loader_is_slow(const Measurements& measured) {
    const double fraction = measured.times.data / measured.seconds;
    if (fraction < 1.0 / 3 || measured.seconds < 0.25 || std::exchange(has_warned_about_loader_, true)) return;
    log::warn(
        "the loader is the bottleneck: steps spend {:.0f}% of their time on data. Give it cores with "
        "loader.workers, or use cheaper transforms",
        100 * fraction);
  }

  bool has_warned_about_loader_ = false;
  std::unique_ptr<ProgressBar> bar_;
  std::string bar_detail_;
};

}  // namespace

std::unique_ptr<Hook> make_console_hook() { return std::make_unique<Console>(); }

}  // namespace stoker
