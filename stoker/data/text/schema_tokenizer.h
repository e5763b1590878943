#pragma once

#include <memory>

#include "stoker/base/json.h"
#include "stoker/text/tokenizer.h"

namespace stoker {

/// Returns the tokenizer in the schema of any text data set, or null if the data has none.
std::shared_ptr<const Tokenizer> tokenizer_in(const Json& schema);

}  // namespace stoker
