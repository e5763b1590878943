#pragma once

#include <cstdint>

#include "stoker/formats/gguf.h"
#include "stoker/text/bpe.h"

namespace stoker {

/// Returns the `tokenizer.*` keys from which llama.cpp builds the same tokenizer. The vocabulary is padded with unused
/// tokens to `rows`, the number of rows in the model's embedding.
///
/// A GGUF file can only name one of the splitting rules that are built into llama.cpp. So a tokenizer whose settings
/// are not those of GPT-2, SmolLM2, Llama 3, Qwen2 or SentencePiece causes an `InputError`.
GgufMetadata gguf_vocabulary(const Bpe& tokenizer, int64_t rows);

}  // namespace stoker
