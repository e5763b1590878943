#pragma once

#include "stoker/generation/decoder.h"
#include "stoker/models/model.h"
#include "stoker/nn/transformer/kv_cache.h"

namespace stoker {

/// Decodes with an encoder-decoder's ordinary blocks and a KV cache. The first step runs all blocks on the sources and
/// the start tokens. Later steps run only those from `Model::first_decoder_block` on, with an undefined source.
class CachedDecoder final : public Decoder {
 public:
  /// `source` is the packed ids [S] of the sentences. The model must be in evaluation mode, and outlive the decoder.
  CachedDecoder(const Model& model, BlockRunner runner, at::Tensor source, nn::SequenceLayout source_sequences);

  at::Tensor advance(const Step& step) override;

 private:
  Range all_blocks_;
  Range decoder_blocks_;
  BlockRunner runner_;
  at::Tensor source_;  // Undefined after the first step.
  nn::SequenceLayout source_sequences_;
  nn::KvCache cache_;
};

}  // namespace stoker
