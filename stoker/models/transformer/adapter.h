#pragma once

#include "stoker/models/checkpoint_adapter.h"

namespace stoker::transformer {

/// Returns the adapter between the encoder-decoder and transformers' Marian and Pegasus configurations.
std::shared_ptr<const CheckpointAdapter> make_adapter();

}  // namespace stoker::transformer
