#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/formats/gguf.h"

namespace stoker {

/// The keys and tensors that llama.cpp expects for a model, and where transformers keeps each tensor.
struct GgufLayout {
  /// How one of llama.cpp's tensors comes from one of transformers'.
  struct Tensor {
    std::string name;
    std::string source;
    std::vector<int64_t> shape;  ///< The shape in the GGUF file, which is [out, in] for a matrix.
    bool is_transposed = false;  ///< Whether the source is [in, out], as in GPT-2.
    /// If this is not 0, it is the size D of a head whose rows are reordered for llama.cpp's rotary embedding. Row 2i
    /// is the source's row i, and row 2i + 1 is its row D/2 + i.
    int64_t interleaved_head = 0;
    bool stays_f32 = false;
  };

  /// Translates a `config.json` of transformers. A setting that llama.cpp cannot honour causes an `InputError`.
  static GgufLayout of(const Json& config);

  GgufMetadata metadata;  ///< All keys of the architecture.
  std::vector<Tensor> tensors;
  int64_t vocabulary_size = 0;
  /// The divisor of each rotary frequency under Llama 3's scaling, and otherwise empty.
  std::vector<float> rope_divisors;
};

}  // namespace stoker
