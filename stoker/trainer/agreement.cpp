#include "stoker/trainer/agreement.h"

#include <algorithm>

#include "stoker/data/dataset.h"
#include "stoker/runtime/allocator.h"
#include "stoker/trainer/failure.h"
#include "stoker/trainer/signals.h"

namespace stoker {

namespace {

/// The places in the all-reduce. Only rank 0 adds anything to those of its view.
enum Place : uint8_t { kInterruptions, kSeconds, kHookStops, kHookSaves, kCounts };

}  // namespace

void Agreement::start(const LeaderView& view, const std::vector<double>& counts) {
  std::vector<double> own(kCounts);
  own[kInterruptions] = SignalCatcher::caught() != 0 || own_failure_ ? 1 : 0;
  if (group_.is_leader()) {
    own[kSeconds] = view.seconds;
    own[kHookStops] = view.hook_stops ? 1 : 0;
    own[kHookSaves] = view.hook_saves ? 1 : 0;
  }
  own.insert(own.end(), counts.begin(), counts.end());
  const Scoped accounting(Accounting{.counts = false});  // The ranks must be able to agree even if memory is short.
  sums_ = at::tensor(own, at::kDouble);
  all_reduce_ = group_.all_reduce(sums_);
}

std::vector<double> Agreement::finish() {
  std::exchange(all_reduce_, nullptr)->wait();
  const std::vector<double> sums = to_doubles(std::exchange(sums_, {}));
  leader_ = {sums[kSeconds], sums[kHookStops] > 0, sums[kHookSaves] > 0};
  if (sums[kInterruptions] > 0) gather_interruptions();
  return {sums.begin() + kCounts, sums.end()};
}

void Agreement::gather_interruptions() {
  for (int64_t rank = 0; const Json& theirs : group_.gather({SignalCatcher::caught(), own_failure_note_})) {
    signal_ = std::max(signal_, theirs[0].get<int>());
    if (const Json& note = theirs[1]; !note.is_null() && !failure_) {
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
