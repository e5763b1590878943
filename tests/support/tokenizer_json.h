#pragma once

#include <string>
#include <vector>

#include "stoker/base/json.h"

namespace stoker::test {

/// Returns a lower-casing `tokenizer.json` whose vocabulary has BERT's five special tokens and then `tokens`.
inline Json tokenizer_json(std::vector<std::string> tokens) {
  tokens.insert(tokens.begin(), {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"});
  Json tokenizer = Json::parse(R"({"normalizer": {"type": "BertNormalizer", "lowercase": true, "strip_accents": null},
                                   "pre_tokenizer": {"type": "BertPreTokenizer"},
                                   "post_processor": {"type": "BertProcessing"},
                                   "model": {"type": "WordPiece"}})");
  for (int id = 0; const std::string& token : tokens) tokenizer["model"]["vocab"][token] = id++;
  return tokenizer;
}

}  // namespace stoker::test
