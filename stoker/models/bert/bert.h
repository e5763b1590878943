#pragma once

#include <optional>

#include "stoker/config/options.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

namespace stoker {

enum class BertSize : uint8_t { kTiny, kMini, kSmall, kMedium, kBase, kLarge };

inline std::vector<std::string> names_of(BertSize /*unused*/) {
  return {"tiny", "mini", "small", "medium", "base", "large"};
}

enum class Positions : uint8_t { kAbsolute, kRelative };

inline std::vector<std::string> names_of(Positions /*unused*/) { return {"absolute", "relative"}; }

/// The variants of the architecture, by their `model_type` in transformers.
enum class BertFamily : uint8_t { kBert, kRoberta, kXlmRoberta, kDistilBert };

inline std::vector<std::string> names_of(BertFamily /*unused*/) {
  return {"bert", "roberta", "xlm-roberta", "distilbert"};
}

/// How the vectors of a text's tokens become one vector.
enum class Pooling : uint8_t { kMean, kCls };

inline std::vector<std::string> names_of(Pooling /*unused*/) { return {"mean", "cls"}; }

/// BERT and its relatives, with the structure and the parameter names of transformers. Its inputs are `PackedTokens`.
///
/// The data's `Target` chooses the head, which returns a row for each sample, for each tagged word, or for each text
/// that is embedded. Data without labels gets the pre-training heads, which return the `nn::TokenLoss` of the masked
/// tokens, followed by the next-sentence logits [N, 2].
struct BertOptions {
  using Kind = Model;
  static constexpr auto kName = "bert";
  static constexpr auto kHelp =
      "A text encoder of the BERT family, which includes RoBERTa, XLM-RoBERTa and DistilBERT. Unless size is set, "
      "init.from supplies the architecture";

  BertFamily family = BertFamily::kBert;
  BertSize size = BertSize::kBase;
  std::optional<int64_t> layers;
  std::optional<int64_t> hidden;
  std::optional<int64_t> heads;
  std::optional<int64_t> feed_forward;
  double dropout = 0.1;
  std::optional<double> attention_dropout;
  std::optional<double> classifier_dropout;
  Positions positions = Positions::kAbsolute;
  int64_t max_positions = 512;
  int64_t relative_reach = 16;
  int64_t segments = 2;
  std::optional<int64_t> vocab_size;
  double norm_epsilon = 1e-12;
  double initializer_range = 0.02;
  Pooling pooling = Pooling::kMean;
  bool normalize = true;

  void describe(Fields& fields);
  /// Fills in the dimensions that follow from `size`.
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
