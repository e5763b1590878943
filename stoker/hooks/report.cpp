#include "stoker/base/stopwatch.h"
#include "stoker/hooks/default_hooks.h"
#include "stoker/report/page.h"

namespace stoker {
namespace {

class ReportHook final : public Hook {
 public:
  explicit ReportHook(fs::path folder) : folder_(std::move(folder)) {}

  int priority() const override { return kReporting + 1; }  // The report reads the other hooks' files.

  void on_record(Run& /*run*/, const Record& record) override {
    if (!record.review.is_null()) {
      Json review = record.review;
      review["step"] = record.step;
      write_file_atomically(folder_ / report::kReviewFile, dump(review));
    }
    if (since_written_.seconds() >= interval_) write();
  }

  void on_end(Run& /*run*/) override { write(); }

 private:
  void write() {
    if (!report::may_replace(folder_ / report::kPageFile)) return;  // The user has put their own file there.
    const Stopwatch writing;
    report::write_page({folder_}, folder_ / report::kPageFile);
    // Writing the report reads the whole log, which grows. This keeps it to about 1% of the run's time.
    interval_ = std::max(interval_, 100 * writing.seconds());
    since_written_.restart();
  }

  fs::path folder_;
  double interval_ = 60;
  Stopwatch since_written_;
};

}  // namespace

std::unique_ptr<Hook> make_report_hook(const Hook::Context& context) {
  return std::make_unique<ReportHook>(context.folder);
}

}  // namespace stoker
