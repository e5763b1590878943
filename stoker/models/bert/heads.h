#pragma once

#include "stoker/data/text/text_schema.h"
#include "stoker/models/bert/structure.h"

namespace stoker::bert {

/// Appends the head that suits the data. `words` is the embedding table, which the pre-training head shares.
void add_head(Model& model, const Structure& structure, const TextSchema& text,
              const std::shared_ptr<nn::Embedding>& words);

}  // namespace stoker::bert
