#pragma once

#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/models/model.h"
#include "stoker/tasks/prediction.h"

/// What the tasks of text encoders share to answer `stoker predict`.
namespace stoker {

/// Tokenises queries of `texts` texts each. With 0, a query is a pair if it has a tab. It warns of a query that is cut.
std::vector<TokenSample> encode_queries(std::span<const Query> queries, const TextSchema& schema, int64_t texts);

/// Returns the first output of an encoder for some samples, of which there must be at least one.
at::Tensor run_encoder(const Model& model, std::span<const TokenSample> samples, const PredictOptions& options);

}  // namespace stoker
