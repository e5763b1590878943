#include "stoker/models/bert/adapter.h"

#include <regex>

#include "stoker/data/text/text_schema.h"

namespace stoker::bert {
namespace {

constexpr std::array<ConfigKey, 14> kConfigKeys{{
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

constexpr auto kRemedy = "Choose a plain BERT model";

void expect_plain_bert(const ModelConfig& config) {
  config.expect({{"model_type", "bert"},
                 {"hidden_act", "gelu"},
                 {"is_decoder", false},
                 {"add_cross_attention", false},
                 {"pruned_heads", Json::object()}},
                kRemedy);
}

class Adapter final : public CheckpointAdapter {
 public:
  bool recognizes(const ModelConfig& config) const override {
    return config.json.value("model_type", Json()) == "bert";
  }

  bool leaves_architecture_open(const Source& model) const override { return model.at("size").value.is_null(); }

  Value options_from(const ModelConfig& config) const override {
    expect_plain_bert(config);
    Value options = options_in(config, kConfigKeys);
    // An equal rate is left out, so that model.dropout alone still sets both.
    if (config.json.value("attention_probs_dropout_prob", Json()) == config.json.value("hidden_dropout_prob", Json()))
      options.erase("attention_dropout");
    return options;
  }

  void check(const ModelConfig& config, const Json& schema) const override {
    expect_plain_bert(config);
    if (schema.at("classes").empty()) config.expect({{"tie_word_embeddings", true}}, kRemedy);
  }

  std::vector<std::string> fixed_options() const override { return {"heads"}; }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    const Json& model = recipe.at("model");
    const TextSchema text = TextSchema::from(schema);
    Json config = {{"architectures", {text.classes.empty() ? "BertForPreTraining" : "BertForSequenceClassification"}},
                   {"model_type", "bert"},
                   {"hidden_act", "gelu"},
                   {"pad_token_id", text.tokenizer->special().padding}};
    for (const auto& [option, key] : kConfigKeys) config[key] = model.at(option);
    if (config["vocab_size"].is_null()) config["vocab_size"] = text.tokenizer->size();
    if (config["attention_probs_dropout_prob"].is_null()) config["attention_probs_dropout_prob"] = model.at("dropout");
    for (const char* rate : {"hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"}) {
      if (config[rate].is_number()) config[rate] = config[rate].get<double>();  // transformers takes 0.0, but not 0.
    }
    if (model.at("positions") == "absolute") config.erase("relative_reach");
    add_class_names(config, text.classes);

    ExportFiles files = text.tokenizer->files(text.max_length);
    files["config.json"] = dump(config, 2) + "\n";
    return files;
  }
};

/// Maps the names that older files, and those of a bare `BertModel`, have for a tensor to the current one.
std::string current_name(std::string name) {
  static const std::array<std::pair<std::regex, const char*>, 6> kRenamings{{
      {std::regex(R"(LayerNorm\.gamma$)"), "LayerNorm.weight"},
      {std::regex(R"(LayerNorm\.beta$)"), "LayerNorm.bias"},
      {std::regex(R"(^(embeddings|encoder|pooler)\.)"), "bert.$1."},
      {std::regex(R"(^cls\.predictions\.decoder\.weight$)"), "bert.embeddings.word_embeddings.weight"},
      {std::regex(R"(^cls\.predictions\.decoder\.bias$)"), "cls.predictions.bias"},
      {std::regex(R"(^.*\.position_ids$)"), ""},
  }};
  for (const auto& [old, current] : kRenamings) name = std::regex_replace(name, old, current);
  return name;
}

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter() { return std::make_shared<Adapter>(); }

ImportRules import_rules() {
  return {.rename = current_name,
          .heads = {"bert.pooler", "cls.predictions", "cls.seq_relationship", "classifier", "qa_outputs"},
          .class_head = "classifier",
          .token_table = "bert.embeddings.word_embeddings.weight"};
}

}  // namespace stoker::bert
