#include "stoker/generation/cached_decoder.h"

namespace stoker {

CachedDecoder::CachedDecoder(const Model& model, BlockRunner runner, at::Tensor source,
                             nn::SequenceLayout source_sequences)
    : all_blocks_(model.all_blocks()),
      decoder_blocks_{model.first_decoder_block.value_or(0), all_blocks_.end},
      runner_(std::move(runner)),
      source_(std::move(source)),
      source_sequences_(std::move(source_sequences)) {}

at::Tensor CachedDecoder::advance(const Step& step) {
  const bool is_first_step = source_.defined();
  if (!is_first_step) cache_.advance(step.parents);
  const nn::ForwardContext context{
      .sequences = {step.offsets}, .source_sequences = source_sequences_, .cache = &cache_};
  return runner_(is_first_step ? all_blocks_ : decoder_blocks_, {std::exchange(source_, {}), step.tokens}, context)
      .at(0);
}

}  // namespace stoker
