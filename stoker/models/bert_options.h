#pragma once

#include <optional>

#include "stoker/base/options.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/models/model.h"

namespace stoker {

enum class BertSize : uint8_t { kTiny, kMini, kSmall, kMedium, kBase, kLarge };
inline std::vector<std::string> names_of(BertSize /*unused*/) {
  return {"tiny", "mini", "small", "medium", "base", "large"};
}

enum class Positions : uint8_t { kAbsolute, kRelative };
inline std::vector<std::string> names_of(Positions /*unused*/) { return {"absolute", "relative"}; }

/// BERT, with Hugging Face's structure and parameter names. It has the heads that the data has labels for.
///
/// Its inputs are `pack_tokens`' result. For pre-training it gives the masked slots' rows, the weight and the bias that
/// project them onto the vocabulary, and the next-sentence logits. For classification it gives the logits.
struct BertOptions {
  using Kind = Model;
  static constexpr auto kName = "bert";
  static constexpr auto kHelp = "BERT, for pre-training or classifying text; init.from brings its own architecture";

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
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
};

/// The options that a Hugging Face `config.json` stands for, as part of a recipe. `place` is for errors.
Value bert_options_in(const Json& config, const std::string& place);

/// Refuses a setting in a `config.json` that would change the result and that our BERT does not have. `is_pretraining`
/// says whether the run uses the head that predicts masked tokens.
void check_bert_config(const Json& config, const std::string& place, bool is_pretraining);

/// The files besides the weights that transformers loads a model from, given the `model` of a saved recipe.
std::map<std::string, std::string> hugging_face_files(const Json& model, const TextSchema& text);

}  // namespace stoker
