#pragma once

#include "stoker/base/json.h"
#include "stoker/formats/gguf.h"
#include "stoker/formats/tensor_reader.h"
#include "stoker/text/bpe.h"

namespace stoker {

/// Writes a language model and its tokenizer as one GGUF file, which llama.cpp runs.
///
/// `config` is the `config.json` of a Llama, Mistral, Qwen2, Qwen3 or GPT-2 model. `weights` has the names and layouts
/// of transformers, in F32, F16 or BF16. Matrices are stored as `type`, except that `kQ8_0` falls back to `kF16` where
/// a row's length is no multiple of 32. Norms, biases and position embeddings stay in float32. A setting or a tensor
/// that llama.cpp cannot honour causes an `InputError`. The write is not atomic.
void write_gguf(const Json& config, const TensorReader& weights, const Bpe& tokenizer, GgufType type,
                const fs::path& file);

}  // namespace stoker
