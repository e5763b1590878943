#include "stoker/trainer/agreement.h"

#include <algorithm>

#include "stoker/data/dataset.h"
#include "stoker/trainer/failure.h"
#include "stoker/trainer/signals.h"

namespace stoker {

void Agreement::exchange(const LeaderView& view) {
  const std::vector<Json> views =
      group_.gather({SignalCatcher::caught(), view.seconds, view.hook_stops, view.hook_saves, own_failure_note_});
  leader_ = {views.front()[1], views.front()[2], views.front()[3]};
  for (int64_t rank = 0; const Json& theirs : views) {
    signal_ = std::max(signal_, theirs[0].get<int>());
    if (const Json& note = theirs[4]; !note.is_null() && !failure_) {
      failure_ = Failure{rank, note["status"], note["message"]};
      unreadable_file_ = note["file"];
    }
    ++rank;
  }
}

void Agreement::note_failure() {
  if (own_failure_) return;
  own_failure_ = std::current_exception();
  const Failure failure = current_failure(group_.rank());
  own_failure_note_ = {{"status", failure.status}, {"message", failure.message}, {"file", ""}};
  try {
    throw;
  } catch (const UnreadableSample& sample) {
    own_failure_note_["file"] = sample.file().string();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): other failures name no file.
  }
}

void Agreement::throw_failure() const {
  if (group_.size() == 1) std::rethrow_exception(own_failure_);
  group_.gather(nullptr);  // No rank may end the job before rank 0 has finished writing.
  throw ReportedFailure(failure_.value_or(Failure()));
}

}  // namespace stoker
