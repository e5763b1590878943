#pragma once

#include "tests/support/runs.h"

namespace stoker::test {

/// Trains with the command, which starts the ranks, each with one thread.
void launch(const std::string& folder, const Words& arguments, const std::string& file = "images.yaml");

/// All of the model in the checkpoint of that step, flat.
at::Tensor weights(const std::string& folder, int step);

/// `results` of both runs agree, their fractions within a relative tolerance.
void expect_same_results(const fs::path& a, const fs::path& b, double tolerance);

/// Two runs that saved steps 1 and `steps`, the second also step 0, agree in their first update, their last weights
/// and optimizer state, and their results.
void expect_same_training(const std::string& folder, const std::string& reference, int steps, double tolerance);

}  // namespace stoker::test
