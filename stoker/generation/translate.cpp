#include "stoker/generation/translate.h"

#include <algorithm>

#include "stoker/base/scoped.h"
#include "stoker/base/trace.h"
#include "stoker/generation/cached_decoder.h"
#include "stoker/kernels/policy.h"

namespace stoker {
namespace {

/// The most source tokens × beam that are translated together, which bounds the KV cache.
constexpr int64_t kMostTokensAtOnce = 8192;

struct SourcePart {
  std::span<const int32_t> ids;
  Translation* whole;
};

void translate_together(const Model& model, const BlockRunner& runner, std::span<const SourcePart> parts,
                        const BeamSearchOptions& search) {
  std::vector<int64_t> ids;
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> limits;
  for (const SourcePart& part : parts) {
    ids.insert(ids.end(), part.ids.begin(), part.ids.end());
    ids.push_back(search.end);
    offsets.push_back(std::ssize(ids));
    limits.push_back(2 * std::ssize(part.ids) + 10);
  }
  CachedDecoder decoder(model, runner, at::tensor(ids, at::kLong), {at::tensor(offsets, at::kLong)});
  for (size_t i = 0; const auto& [tokens, score] : beam_search(decoder, limits, search)) {
    Translation& whole = *parts[i].whole;
    whole.tokens.insert(whole.tokens.end(), tokens.begin(), tokens.end());
    whole.score += score;
    whole.ran_on |= std::ssize(tokens) == limits[i++];
    ++whole.parts;
  }
}

}  // namespace

std::vector<Translation> translate(const Model& model, const BlockRunner& runner, const PairSchema& schema,
                                   const std::vector<std::vector<int32_t>>& sources, int64_t beam,
                                   double length_penalty) {
  if (!model.first_decoder_block)
    throw InputError("this model cannot write translations; use transformer, or set task.metrics=[]");
  const trace::Span span("translate");
  const at::NoGradGuard no_gradients;
  // Translation is always in float32, whose products give a row the same bits in any batch.
  const Scoped policy(kernels::Policy{.backend = Scoped<kernels::Policy>::current().backend});
  const SentencePiece& vocabulary = *schema.vocabulary;
  const BeamSearchOptions search{beam, length_penalty, vocabulary.end(), vocabulary.textless()};

  std::vector<Translation> translations(sources.size());
  std::vector<SourcePart> parts;
  int64_t tokens = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const auto ids : vocabulary.cut(sources[i], static_cast<size_t>(schema.max_length) - 1)) {
      parts.push_back({ids, &translations[i]});
      tokens += beam * (std::ssize(ids) + 1);
      if (tokens < kMostTokensAtOnce) continue;
      translate_together(model, runner, std::exchange(parts, {}), search);
      tokens = 0;
    }
  }
  if (!parts.empty()) translate_together(model, runner, parts, search);
  return translations;
}

}  // namespace stoker
