#include "stoker/tasks/encoder_queries.h"

#include "stoker/base/log.h"

namespace stoker {

std::vector<TokenSample> encode_queries(std::span<const Query> queries, const TextSchema& schema, int64_t texts) {
  std::vector<TokenSample> samples;
  for (const Query& query : queries) {
    const std::string_view line = query.text;
    const size_t tab = texts == 1 ? std::string_view::npos : line.find('\t');
    if (texts == 2 && tab == std::string_view::npos && !line.empty())
      throw InputError("{}: the model takes two texts; put a tab between them", query.place);
    std::vector<std::vector<int32_t>> ids{schema.encode(line.substr(0, tab))};
    if (texts == 2 || tab != std::string_view::npos) ids.push_back(schema.encode(line.substr(tab + 1)));
    if (samples.emplace_back(TokenSample::of(ids, *schema.tokenizer, schema.max_length)).is_cut)
      log::warn("{}: cut to {} tokens, as in training", query.place, schema.max_length);
  }
  return samples;
}

at::Tensor run_encoder(const Model& model, std::span<const TokenSample> samples, const PredictOptions& options) {
  return model.forward(PackedTokens::from(collate(samples).to(at::device(options.device))).tensors()).at(0);
}

}  // namespace stoker
