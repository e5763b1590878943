#pragma once

#include "stoker/data/text/text_schema.h"
#include "stoker/models/bert/structure.h"

namespace stoker::bert {

/// Adds the model to `graph`. Its inputs are those that the tokenizer gives in transformers, for any batch size and
/// length.
void build_graph(const Structure& structure, const TextSchema& text, OnnxBuilder& graph);

}  // namespace stoker::bert
