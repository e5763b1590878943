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

/// BERT, with the structure and the parameter names of transformers. Its inputs are `PackedTokens`.
///
/// If the data has classes, the model returns the logits [N, classes]. Otherwise it has the pre-training heads, and
/// returns the `nn::TokenLoss` of the masked tokens, followed by the next-sentence logits [N, 2].
struct BertOptions {
  using Kind = Model;
  static constexpr auto kName = "bert";
  static constexpr auto kHelp =
      "BERT, for pre-training or for classifying text. Unless size is set, init.from supplies the architecture";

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

  void describe(Fields& fields);
  /// Fills in the dimensions that follow from `size`.
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
