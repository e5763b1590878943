#pragma once

#include "stoker/data/target.h"
#include "stoker/models/bert/bert.h"
#include "stoker/nn/transformer/block.h"

namespace stoker::bert {

/// The layers that one member of the family has for one target, with their names in transformers.
struct Structure {
  /// `completed` must have all of its dimensions.
  Structure(const BertOptions& completed, Target predicted);

  int64_t hidden() const { return options.hidden.value_or(0); }
  nn::Initializer initializer() const { return nn::Initializer::normal(options.initializer_range); }
  bool is_distilled() const { return options.family == BertFamily::kDistilBert; }

  /// Returns the path of a module of the encoder, such as "bert.embeddings" for "embeddings".
  std::string path_of(std::string_view module) const { return join_keys(encoder, module); }
  std::string layer_path(int64_t number) const;
  /// Returns the attention of one layer, and its MLP, as blocks of their own. Their names follow `layer_path`.
  std::array<nn::TransformerBlockOptions, 2> blocks(int64_t number, const Group& tensor) const;

  BertOptions options;
  Target target;
  std::string encoder;  ///< The path of the encoder. An embedding model has none, like transformers' `AutoModel`.
  int64_t first_position = 0;  ///< The row of the position table that a text's first token has.
  std::string pooler;          ///< The linear layer between the first token and a classifier.
  std::string classifier;
};

}  // namespace stoker::bert
