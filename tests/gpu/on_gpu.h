#pragma once

#include <cstdlib>

#include "tests/support/ranks.h"
#include "tests/support/simulated_gpu/simulated_gpu.h"

namespace stoker::test {

/// The override that moves one of the tests' recipes to the GPU.
inline const Words kOnGpu{"train.device=cuda"};

/// A test whose process has simulated GPUs, as have the `toy_stoker` commands that it starts.
class WithGpus : public WithRecipes {
 protected:
  WithGpus() {
    simulated_gpu::set_count(8);
    ::setenv("STOKER_SIMULATED_GPUS", "8", /*replace=*/1);
    at::manual_seed(0);
  }
  ~WithGpus() override {
    simulated_gpu::set_count(0);
    ::unsetenv("STOKER_SIMULATED_GPUS");
  }

  static at::Device gpu() { return {simulated_gpu::kType, 0}; }
};

/// Returns how a run has changed its weights since its checkpoint of step 0.
inline at::Tensor whole_update(const std::string& folder) { return flatten(saved(folder)) - weights(folder, 0); }

}  // namespace stoker::test
