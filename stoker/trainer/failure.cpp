#include "stoker/trainer/failure.h"

#include <new>

#include "stoker/base/exit_status.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/planner/memory_check.h"

namespace stoker {

Failure current_failure(int64_t rank) {
  try {
    throw;
  } catch (const ReportedFailure& reported) {
    return reported.failure();
  } catch (const MemoryEstimateError& error) {
    return {rank, kRefusedForMemory, error.what()};
  } catch (const InputError& error) {
    return {rank, kBadInput, error.what()};
  } catch (const Diverged& error) {
    return {rank, kPermanentFailure, error.what()};
  } catch (const RetryableOutOfMemory& error) {
    return {rank, kRetryableOutOfMemory, error.what()};
  } catch (const OutOfMemory& error) {
    return {rank, kOutOfMemory, error.what()};
  } catch (const c10::OutOfMemoryError& error) {
    return {rank, kAllocationFailure, error.what_without_backtrace()};
  } catch (const std::bad_alloc& error) {
    return {rank, kAllocationFailure, error.what()};
  } catch (const c10::Error& error) {
    return {rank, kFailure, error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {rank, kFailure, error.what()};
  }
}

}  // namespace stoker
