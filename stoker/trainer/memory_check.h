#pragma once

#include "stoker/comm/group.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

/// Throws an `InputError` if the estimate says that a rank's batch, model or activations cannot fit its memory on a
/// CPU. It allocates none of them. What is within the estimate's error of the limit passes, and is left to the
/// allocator.
void refuse_unless_it_fits(const Recipe& recipe, const DataSource& data, const Group& group);

}  // namespace stoker
