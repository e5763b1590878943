#pragma once

#include "stoker/base/value.h"
#include "stoker/formats/location.h"

/// What `init.from` brings along. It names a file of weights, an export, a checkpoint, a run or a model on the hub.
namespace stoker::origin {

/// The safetensors file or state dict.
fs::path weights(const Location& from);

/// As much of its data's schema as is known, such as the vocabulary. May be null.
Json schema(const Location& from);

/// Lays the architecture of `init.from` beneath a recipe's `model`, if that is a BERT of no stated `size`, or a
/// transformer that starts from a run.
void inherit_architecture(Value& recipe, const Registry& registry);

/// Lays the size and normalisation that those weights expect beneath `data.transforms`, unless that has its own
/// `train`.
void inherit_preprocessing(Value& recipe, const Registry& registry);

}  // namespace stoker::origin
