#include "stoker/data/text/schema_tokenizer.h"

#include "stoker/data/text/language_schema.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/text_schema.h"

namespace stoker {

std::shared_ptr<const Tokenizer> tokenizer_in(const Json& schema) {
  if (TextSchema::describes(schema)) return TextSchema::from(schema).tokenizer;
  if (LanguageSchema::describes(schema)) return LanguageSchema::from(schema).tokenizer;
  return PairSchema::describes(schema) ? PairSchema::from(schema).vocabulary : nullptr;
}

}  // namespace stoker
