#pragma once

#include <string>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/trainer/setup.h"

/// Checks that a run reads the data that it should. In both functions, `fingerprint` is the fingerprint of
/// `setup.data`.
namespace stoker {

/// Throws if the ranks have read different data or recipes, which can happen when each host has its own copy. It is a
/// collective.
void check_ranks_agree(const Setup& setup, const std::string& fingerprint);

/// Throws if the checkpoint was trained on different samples. As an exception, a file that stopped the run because it
/// was unreadable may have been replaced.
void check_same_data(const Setup& setup, const std::string& fingerprint, const Checkpoint& checkpoint);

}  // namespace stoker
