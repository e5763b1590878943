#include "stoker/trainer/failure.h"

#include "stoker/base/exit_status.h"
#include "stoker/engine/memory_budget.h"

namespace stoker {

Failure current_failure(int64_t rank) {
  try {
    throw;
  } catch (const ReportedFailure& reported) {
    return reported.failure();
  } catch (const InputError& error) {
    return {rank, kBadInput, error.what()};
  } catch (const Diverged& error) {
    return {rank, kLastingFailure, error.what()};
  } catch (const PassingShortage& error) {
    return {rank, kPassingShortage, error.what()};
  } catch (const OutOfMemory& error) {
    return {rank, kLastingFailure, error.what()};
  } catch (const c10::Error& error) {
    return {rank, kFailure, error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {rank, kFailure, error.what()};
  }
}

}  // namespace stoker
