#pragma once

#include "stoker/data/text/text_schema.h"
#include "stoker/models/bert/structure.h"

namespace stoker::bert {

/// Builds the blocks. It throws an `OptionError` if the model is too small for the data.
std::unique_ptr<Model> build_network(const Structure& structure, const TextSchema& text, const Group& tensor);

}  // namespace stoker::bert
