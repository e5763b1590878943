#pragma once

namespace stoker {

/// The command failed for a reason other than its input.
inline constexpr int kFailure = 1;
/// A recipe, an argument or a file is invalid.
inline constexpr int kBadInput = 2;
/// A command that is ended by a signal exits with this plus the signal's number.
inline constexpr int kSignalBase = 128;

// Only Stoker's own launcher and sweep runner see the detailed statuses below. Everyone else gets `public_status`.

/// A restart would only repeat the failure, as when the loss has diverged.
inline constexpr int kPermanentFailure = 3;
/// Memory ran out, and a restart will use smaller micro-batches.
inline constexpr int kRetryableOutOfMemory = 4;
/// The run exceeded its memory limit, and a restart would exceed it again.
inline constexpr int kOutOfMemory = 5;
/// The run was refused before its first step, because the estimate of its memory is above the limit.
inline constexpr int kRefusedForMemory = 6;
/// An allocation failed outside a step. A restart may help, since another process may have held the memory.
inline constexpr int kAllocationFailure = 7;
/// `mpirun` ended the job without a word from any rank, as it does when it loses a host.
inline constexpr int kLostHost = 8;

/// A parent process sets this environment variable to ask for the detailed statuses.
inline constexpr auto kDetailedStatusVariable = "STOKER_DETAILED_EXIT_STATUS";

/// Returns whether a detailed status says that there was too little memory.
constexpr bool is_memory_status(int status) {
  return status == kRetryableOutOfMemory || status == kOutOfMemory || status == kRefusedForMemory ||
         status == kAllocationFailure;
}

/// Returns the status that users see in place of a detailed one. Any other status is unchanged.
constexpr int public_status(int status) {
  if (status == kRefusedForMemory) return kBadInput;
  return status == kPermanentFailure || status == kLostHost || is_memory_status(status) ? kFailure : status;
}

}  // namespace stoker
