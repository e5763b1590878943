#pragma once

#include "stoker/comm/group.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// A `MemoryEstimateError` refuses a run before its first step, because its estimated memory is above the limit.
class MemoryEstimateError : public InputError {
 public:
  using InputError::InputError;
};

/// Throws a `MemoryEstimateError` if a rank's batch, model or activations are estimated not to fit in its memory. Of
/// a GPU run it checks only what is offloaded. It allocates none of those tensors. A run that exceeds the limit by less
/// than the estimate's margin of error passes, and the allocator enforces the limit instead.
void refuse_unless_it_fits(const Recipe& recipe, const DataSource& data, const Group& group);

}  // namespace stoker
