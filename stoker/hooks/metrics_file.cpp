#include "stoker/hooks/default_hooks.h"
#include "stoker/report/run_log.h"

namespace stoker {
namespace {

class MetricsFile final : public Hook {
 public:
  explicit MetricsFile(const fs::path& folder) : path_(folder / report::kMetricsFile) {}

  int priority() const override { return kReporting; }

  void on_start(Run& /*run*/) override { file_ = std::make_unique<File>(File::append(path_, end_of_kept_lines())); }

  void on_record(Run& /*run*/, const Record& record) override {
    file_->write(record.json().dump() + "\n");
    ++lines_;
  }

  std::string state_key() const override { return "metrics_file"; }
  Json save() override {
    file_->sync();
    return {{"lines", lines_}};
  }
  void restore(const Json& state) override { lines_ = state.at("lines"); }

 private:
  /// Returns the offset at which the checkpoint's `lines_` lines end. If the file has fewer complete lines, it also
  /// lowers `lines_`.
  int64_t end_of_kept_lines() {
    const int64_t wanted = std::exchange(lines_, 0);
    int64_t offset = 0;
    int64_t end = 0;
    if (!fs::exists(path_)) return 0;
    File::open(path_).stream([&](std::string_view piece) {
      for (const char c : piece) {
        ++offset;
        if (c != '\n' || lines_ == wanted) continue;
        ++lines_;
        end = offset;
      }
    });
    return end;
  }

  fs::path path_;
  std::unique_ptr<File> file_;
  int64_t lines_ = 0;
};

}  // namespace

std::unique_ptr<Hook> make_metrics_file_hook(const Hook::Context& context) {
  return std::make_unique<MetricsFile>(context.folder);
}

}  // namespace stoker
