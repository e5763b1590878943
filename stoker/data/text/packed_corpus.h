#pragma once

#include "stoker/data/text/language_schema.h"
#include "stoker/data/text/text_sets.h"

namespace stoker {

/// Returns `text_corpus` for a language model. The documents, each followed by the end token, are cut into windows that
/// predict `max_length` tokens. Each document in a window is a sequence of its own.
std::unique_ptr<DataSource> make_packed_corpus(const TextCorpusOptions& options, const LanguageSchema& schema,
                                               const DataSource::Context& context);

}  // namespace stoker
