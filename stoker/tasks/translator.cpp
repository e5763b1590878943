#include "stoker/tasks/translator.h"

#include <algorithm>

#include "stoker/base/scoped.h"
#include "stoker/base/trace.h"
#include "stoker/kernels/policy.h"

namespace stoker {
namespace {

/// Source tokens × the beam. It bounds the cache of keys and values.
constexpr int64_t kMostTokensAtOnce = 8192;

struct Piece {
  std::span<const int32_t> ids;
  Translation* whole;
};

void translate_together(const Model& model, std::span<const Piece> pieces, const Search& search) {
  std::vector<int64_t> ids;
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> limits;
  for (const Piece& piece : pieces) {
    ids.insert(ids.end(), piece.ids.begin(), piece.ids.end());
    ids.push_back(search.end);
    offsets.push_back(std::ssize(ids));
    limits.push_back(2 * std::ssize(piece.ids) + 10);
  }
  const auto decoding = model.start_decoding(at::tensor(ids, at::kLong), at::tensor(offsets, at::kLong));
  for (size_t i = 0; const auto& [tokens, score] : beam_search(*decoding, limits, search)) {
    Translation& whole = *pieces[i].whole;
    whole.tokens.insert(whole.tokens.end(), tokens.begin(), tokens.end());
    whole.score += score;
    whole.ran_on |= std::ssize(tokens) == limits[i++];
    ++whole.parts;
  }
}

}  // namespace

std::vector<Translation> translate(const Model& model, const PairSchema& schema,
                                   const std::vector<std::vector<int32_t>>& sources, int64_t beam,
                                   double length_penalty) {
  if (!model.start_decoding)
    throw InputError("this model cannot write translations; use transformer, or set task.metrics=[]");
  const trace::Span span("translate");
  const at::NoGradGuard no_gradients;
  // Always in float32, whose products give a row the same bits in any batch.
  const Scoped policy(kernels::Policy{.backend = Scoped<kernels::Policy>::current().backend});
  const SentencePiece& vocabulary = *schema.vocabulary;
  const Search search{beam, length_penalty, vocabulary.end(), vocabulary.textless()};

  std::vector<Translation> translations(sources.size());
  std::vector<Piece> pieces;
  int64_t tokens = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const auto ids : vocabulary.cut(sources[i], static_cast<size_t>(schema.max_length) - 1)) {
      pieces.push_back({ids, &translations[i]});
      tokens += beam * (std::ssize(ids) + 1);
      if (tokens < kMostTokensAtOnce) continue;
      translate_together(model, std::exchange(pieces, {}), search);
      tokens = 0;
    }
  }
  if (!pieces.empty()) translate_together(model, pieces, search);
  return translations;
}

}  // namespace stoker
