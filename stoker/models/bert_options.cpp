#include "stoker/models/bert_options.h"

#include "stoker/text/tokenizer_files.h"

namespace stoker {
namespace {

/// Our options, and their names in a `config.json`.
constexpr std::array<std::pair<const char*, const char*>, 14> kConfigKeys{{
    {"layers", "num_hidden_layers"},
    {"hidden", "hidden_size"},
    {"heads", "num_attention_heads"},
    {"feed_forward", "intermediate_size"},
    {"dropout", "hidden_dropout_prob"},
    {"attention_dropout", "attention_probs_dropout_prob"},
    {"classifier_dropout", "classifier_dropout"},
    {"positions", "position_embedding_type"},
    {"max_positions", "max_position_embeddings"},
    {"relative_reach", "relative_reach"},
    {"segments", "type_vocab_size"},
    {"vocab_size", "vocab_size"},
    {"norm_epsilon", "layer_norm_eps"},
    {"initializer_range", "initializer_range"},
}};

}  // namespace

void BertOptions::describe(Fields& fields) {
  fields.add("size", size, "Layers × hidden: 2 × 128, 4 × 256, 4 × 512, 8 × 512, 12 × 768 or 24 × 1024");
  fields.add("layers", layers, "By default the size's").at_least(1).at_most(1000);
  fields.add("hidden", hidden, "By default the size's").at_least(1).at_most(65536);
  fields.add("heads", heads, "By default one for every 64 of hidden").at_least(1);
  fields.add("feed_forward", feed_forward, "By default 4 × hidden").at_least(1).at_most(1 << 20);
  fields.add("dropout", dropout, "The share of activations that training zeroes").at_least(0).below(1);
  fields.add("attention_dropout", attention_dropout, "The same for attention; by default as dropout")
      .at_least(0)
      .below(1);
  fields
      .add("classifier_dropout", classifier_dropout,
           "The dropout rate before a classifier's head; by default the same as dropout")
      .at_least(0)
      .below(1);
  fields.add("positions", positions, "A table for places in the text, or one in each layer for distances");
  fields.add("max_positions", max_positions, "Rows of the absolute table").at_least(1).at_most(65536);
  fields.add("relative_reach", relative_reach, "The farthest distance that relative positions tell apart")
      .at_least(1)
      .at_most(4096);
  fields.add("segments", segments, "Kinds of segment").at_least(1).at_most(64);
  fields.add("vocab_size", vocab_size, "Rows of the word table; by default the vocabulary's")
      .at_least(1)
      .at_most(1 << 24);
  fields.add("norm_epsilon", norm_epsilon, "Added to the variance in LayerNorm").above(0);
  fields.add("initializer_range", initializer_range, "The standard deviation of initial weights").above(0);
}

void BertOptions::complete() {
  constexpr std::array<std::pair<int64_t, int64_t>, 6> kSizes{
      {{2, 128}, {4, 256}, {4, 512}, {8, 512}, {12, 768}, {24, 1024}}};
  const auto [usual_layers, usual_hidden] = kSizes.at(static_cast<size_t>(size));
  const int64_t width = hidden.value_or(usual_hidden);
  const int64_t head_count = heads.value_or(std::max<int64_t>(1, width / 64));
  if (width % head_count != 0) throw OptionError("heads", "must divide hidden, which is {}; got {}", width, head_count);
  layers = layers.value_or(usual_layers);
  hidden = width;
  heads = head_count;
  feed_forward = feed_forward.value_or(4 * width);
}

void check_bert_config(const Json& config, const std::string& place, bool is_pretraining) {
  Json needed = {{"model_type", "bert"},
                 {"hidden_act", "gelu"},
                 {"is_decoder", false},
                 {"add_cross_attention", false},
                 {"pruned_heads", Json::object()}};
  if (is_pretraining) needed["tie_word_embeddings"] = true;
  for (const auto& [key, value] : needed.items()) {
    if (const Json given = config.value(key, Json()); !given.is_null() && given != value)
      throw InputError("{}: {} must be {}; got {:.100}. Choose a plain BERT model", place, key, value.dump(),
                       dump(given));
  }
}

Value bert_options_in(const Json& config, const std::string& place) {
  check_bert_config(config, place, /*is_pretraining=*/false);
  Value options = Value::map();
  for (const auto& [ours, theirs] : kConfigKeys) {
    const Json given = config.value(theirs, Json());
    if (given.is_null()) continue;
    // Left out if it is the default, so that model.dropout alone still sets both.
    if (ours == std::string_view("attention_dropout") && given == config.value("hidden_dropout_prob", Json())) continue;
    Value value = Value::scalar(given.is_string() ? given.get<std::string>() : given.dump());
    value.origin.place = place;
    options.set(ours, value);
  }
  return options;
}

std::map<std::string, std::string> hugging_face_files(const Json& model, const TextSchema& text) {
  if (model.at("type") != BertOptions::kName) return {};
  Json config = {{"architectures", {text.classes.empty() ? "BertForPreTraining" : "BertForSequenceClassification"}},
                 {"model_type", "bert"},
                 {"hidden_act", "gelu"},
                 {"pad_token_id", text.tokenizer->special().padding}};
  for (const auto& [ours, theirs] : kConfigKeys) config[theirs] = model.at(ours);
  if (config["vocab_size"].is_null()) config["vocab_size"] = text.tokenizer->size();
  if (config["attention_probs_dropout_prob"].is_null()) config["attention_probs_dropout_prob"] = model.at("dropout");
  for (const char* rate : {"hidden_dropout_prob", "attention_probs_dropout_prob"})
    config[rate] = config[rate].get<double>();
  if (Json& rate = config["classifier_dropout"]; rate.is_number()) rate = rate.get<double>();
  if (model.at("positions") == "absolute") config.erase("relative_reach");
  for (size_t i = 0; i < text.classes.size(); ++i) {
    config["id2label"][std::to_string(i)] = text.classes[i];
    config["label2id"][text.classes[i]] = i;
  }
  std::map<std::string, std::string> files = tokenizer_files(*text.tokenizer, text.max_length);
  files["config.json"] = dump(config, 2) + "\n";
  return files;
}

}  // namespace stoker
