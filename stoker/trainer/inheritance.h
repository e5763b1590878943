#pragma once

#include "stoker/base/registry.h"

namespace stoker {

/// Lays what `init.from` brings along beneath a recipe that has not been read yet:
///
/// - its architecture beneath `model`, if that is a BERT of no stated `size` or a transformer;
/// - the size and normalisation that its weights expect beneath `data.transforms`, unless that has its own `train`.
///
/// Returns a record of what it took, or null without an `init.from`. Given such a record of the same `init.from` as
/// `earlier`, it uses that and does not look at the place, which may have changed or gone since the run started.
Json inherit_from_pretrained(Value& recipe, const Registry& registry, const Json& earlier);

}  // namespace stoker
