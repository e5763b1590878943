#include <algorithm>

#include "stoker/data/text/text_sets.h"
#include "stoker/models/transformer.h"

namespace stoker {

void TransformerOptions::describe(Fields& fields) {
  fields.add("layers", layers, "In the encoder, and by default in the decoder too").at_least(1).at_most(1024);
  fields.add("decoder_layers", decoder_layers, "auto is as many as layers").or_word("auto").at_least(1).at_most(1024);
  fields.add("hidden", hidden, "The width of a token's row").at_least(2).at_most(65536);
  fields.add("heads", heads, "Of attention; auto is one for each 64 of hidden").or_word("auto").at_least(1);
  fields.add("feed_forward", feed_forward, "auto is 4 × hidden").or_word("auto").at_least(1).at_most(1 << 20);
  fields.add("norm", norm, "LayerNorm before each sublayer, or as in the paper, after its sum with the input");
  fields.add("dropout", dropout, "After the embeddings and each sublayer").at_least(0).below(1);
  fields.add("attention_dropout", attention_dropout, "Of the attention's probabilities; auto is the same as dropout")
      .or_word("auto")
      .at_least(0)
      .below(1);
}

void TransformerOptions::complete() {
  decoder_layers = decoder_layers.value_or(layers);
  heads = heads.value_or(std::max<int64_t>(1, hidden / 64));
  feed_forward = feed_forward.value_or(4 * hidden);
  if (hidden % *heads != 0) throw OptionError("heads", "must divide hidden, {}; got {}", hidden, *heads);
  if (hidden % 2 != 0)
    throw OptionError("hidden", "must be even, for the positions' sines and cosines; got {}", hidden);
}

std::map<std::string, std::string> hugging_face_files(const Json& model, const PairSchema& pairs) {
  const SentencePiece& vocabulary = *pairs.vocabulary;
  std::map<std::string, std::string> files{{PairSchema::kVocabularyFile, vocabulary.model()}};
  if (model.at("type") != TransformerOptions::kName) return files;

  const bool is_pre = model.at("norm") == "pre";
  const Json& attention_dropout = model.at("attention_dropout");
  Json config = {
      {"model_type", is_pre ? "pegasus" : "marian"},
      {"architectures", {is_pre ? "PegasusForConditionalGeneration" : "MarianMTModel"}},
      {"vocab_size", vocabulary.size()},
      {"d_model", model.at("hidden")},
      {"encoder_layers", model.at("layers")},
      {"decoder_layers", model.at("decoder_layers")},
      {"activation_function", "relu"},
      {"scale_embedding", true},
      {"max_position_embeddings", std::max<int64_t>(1024, 4 * pairs.max_length)},
      {"dropout", model.at("dropout").get<double>()},
      {"attention_dropout", (attention_dropout.is_number() ? attention_dropout : model.at("dropout")).get<double>()},
      {"pad_token_id", vocabulary.padding()},
      {"eos_token_id", vocabulary.end()},
      {"forced_eos_token_id", vocabulary.end()},
      {"decoder_start_token_id", vocabulary.end()}};
  for (const std::string side : {"encoder", "decoder"})
    config.update({{side + "_attention_heads", model.at("heads")}, {side + "_ffn_dim", model.at("feed_forward")}});
  files["config.json"] = dump(config, 2) + "\n";
  return files;
}

Value transformer_options_in(const Json& config, const std::string& place) {
  Value options = Value::map();
  if (config.empty()) return options;
  const bool is_pre = config.value("model_type", Json()) == "pegasus";
  const Json heads = config.value("encoder_attention_heads", Json());
  const Json needed = {{"model_type", is_pre ? "pegasus" : "marian"},
                       {"activation_function", "relu"},
                       {"scale_embedding", true},
                       {"decoder_attention_heads", heads}};
  for (const auto& [key, value] : needed.items()) {
    if (const Json given = config.value(key, Json()); given != value)
      throw InputError("{}: {} must be {}; got {:.100}. Choose a translation model that Stoker exported", place, key,
                       value.dump(), dump(given));
  }
  options.set("norm", Value::scalar(is_pre ? "pre" : "post"));
  for (const auto& [ours, theirs] : {std::pair{"layers", "encoder_layers"},
                                     {"decoder_layers", "decoder_layers"},
                                     {"hidden", "d_model"},
                                     {"heads", "encoder_attention_heads"},
                                     {"feed_forward", "encoder_ffn_dim"}}) {
    if (config.contains(theirs)) options.set(ours, Value::scalar(dump(config[theirs])));
  }
  for (Value& option : options.items) option.origin.place = place;
  return options;
}

}  // namespace stoker
