#include "stoker/models/bert/adapter.h"

#include <regex>

#include "stoker/models/bert/sentence_transformers.h"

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

constexpr std::array<ConfigKey, 10> kDistilledKeys{{
    {"layers", "n_layers"},
    {"hidden", "dim"},
    {"heads", "n_heads"},
    {"feed_forward", "hidden_dim"},
    {"dropout", "dropout"},
    {"attention_dropout", "attention_dropout"},
    {"classifier_dropout", "seq_classif_dropout"},
    {"max_positions", "max_position_embeddings"},
    {"vocab_size", "vocab_size"},
    {"initializer_range", "initializer_range"},
}};

constexpr auto kRemedy = "Choose a plain BERT, RoBERTa, XLM-RoBERTa or DistilBERT model";

std::span<const ConfigKey> keys_of(const Json& family) {
  return family == "distilbert" ? std::span<const ConfigKey>(kDistilledKeys) : kConfigKeys;
}

bool is_known_family(const Json& type) {
  return std::ranges::count(names_of(BertFamily{}), type, [](const std::string& name) { return Json(name); }) > 0;
}

/// Refuses a setting that Stoker lacks, and returns the family.
std::string checked_family(const ModelConfig& config) {
  const Json type = config.json.value("model_type", Json());
  const std::string family = is_known_family(type) ? type.get<std::string>() : "bert";
  config.expect({{"model_type", family},
                 {"hidden_act", "gelu"},
                 {"activation", "gelu"},
                 {"is_decoder", false},
                 {"add_cross_attention", false},
                 {"pruned_heads", Json::object()}},
                kRemedy);
  if (family.ends_with("roberta")) config.expect({{"pad_token_id", 1}}, kRemedy);
  return family;
}

/// Returns the class that loads a model in transformers.
std::string class_in_transformers(const std::string& family, const TextSchema& text) {
  const std::map<std::string, std::string> stems{
      {"bert", "Bert"}, {"roberta", "Roberta"}, {"xlm-roberta", "XLMRoberta"}, {"distilbert", "DistilBert"}};
  const std::string& stem = stems.at(family);
  if (text.is_for_pretraining()) return stem + "ForPreTraining";
  if (text.target == Target::kEmbedding) return stem + "Model";
  return stem + (text.target == Target::kTags ? "ForTokenClassification" : "ForSequenceClassification");
}

class Adapter final : public CheckpointAdapter {
 public:
  std::vector<std::string> architectures() const override { return names_of(BertFamily{}); }

  bool recognizes(const ModelConfig& config) const override {
    return is_known_family(config.json.value("model_type", Json()));
  }

  bool leaves_architecture_open(const Source& model) const override { return model.at("size").value.is_null(); }

  Value options_from(const ModelConfig& config) const override {
    const std::string family = checked_family(config);
    Value options = options_in(config, keys_of(family));
    options.set("family", Value::scalar(family));
    // An equal rate is left out, so that model.dropout alone still sets both.
    if (const Source rates{options, ""}; rates.at("attention_dropout").value.text == rates.at("dropout").value.text)
      options.erase("attention_dropout");
    merge(options, pooling_options(config, /*refuses_others=*/false));
    return options;
  }

  void check(const ModelConfig& config, const Json& schema) const override {
    checked_family(config);
    if (target_of(schema) == Target::kEmbedding) {
      pooling_options(config, /*refuses_others=*/true);
    } else if (schema.at("classes").empty()) {
      config.expect({{"tie_word_embeddings", true}}, kRemedy);
    }
  }

  std::vector<std::string> fixed_options() const override { return {"family", "heads"}; }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    Json model = recipe.at("model");
    const TextSchema text = TextSchema::from(schema);
    const std::string family = model.at("family");
    if (model["vocab_size"].is_null()) model["vocab_size"] = text.tokenizer->size();
    if (model["attention_dropout"].is_null()) model["attention_dropout"] = model["dropout"];
    if (model["classifier_dropout"].is_null() && family == "distilbert") model["classifier_dropout"] = model["dropout"];
    Json config = {{"architectures", {class_in_transformers(family, text)}},
                   {"model_type", family},
                   {family == "distilbert" ? "activation" : "hidden_act", "gelu"},
                   {"pad_token_id", text.tokenizer->special().padding}};
    for (const auto& [option, key] : keys_of(family)) {
      const bool is_rate = std::string_view(option).ends_with("dropout") && model[option].is_number();
      config[key] = is_rate ? Json(model[option].get<double>()) : model[option];  // transformers takes 0.0, but not 0.
    }
    if (model.at("positions") == "absolute") config.erase("relative_reach");
    describe_head(config, schema);

    ExportFiles files = text.tokenizer->files(text.max_length);
    if (family == "distilbert") name_distilled_tokenizer(files);
    if (text.target == Target::kTags) put_space_before_words(files);
    if (text.target == Target::kEmbedding) files.merge(sentence_transformers_files(model, text));
    files["config.json"] = dump(config, 2) + "\n";
    return files;
  }

 private:
  /// A tagger was trained with a space before each word. Without this setting, RoBERTa's tokenizer would omit them.
  static void put_space_before_words(ExportFiles& files) {
    const auto file = files.find("tokenizer.json");
    auto definition =
        nlohmann::json::parse(file == files.end() ? "{}" : file->second);  // `Json` is slow on a vocabulary.
    if (definition["pre_tokenizer"]["type"] != "ByteLevel") return;
    definition["pre_tokenizer"]["add_prefix_space"] = true;
    file->second = definition.dump();
    Json settings = parse_json(files["tokenizer_config.json"]);
    settings["add_prefix_space"] = true;
    files["tokenizer_config.json"] = dump(settings, 2) + "\n";
  }

  /// BERT's tokenizer would give token types, which DistilBERT does not take.
  static void name_distilled_tokenizer(ExportFiles& files) {
    Json settings = parse_json(files["tokenizer_config.json"]);
    if (settings.value("tokenizer_class", "") != "BertTokenizer") return;
    settings["tokenizer_class"] = "DistilBertTokenizer";
    files["tokenizer_config.json"] = dump(settings, 2) + "\n";
  }
};

/// Maps the names that older files, and those of a model with or without a head, have for a tensor to the current one.
std::string current_name(const std::string& encoder, std::string name) {
  static const std::array<std::pair<std::regex, const char*>, 6> kRenamings{{
      {std::regex(R"(LayerNorm\.gamma$)"), "LayerNorm.weight"},
      {std::regex(R"(LayerNorm\.beta$)"), "LayerNorm.bias"},
      {std::regex(R"(^(bert|roberta|distilbert)\.)"), ""},
      {std::regex(R"(^cls\.predictions\.decoder\.weight$)"), "embeddings.word_embeddings.weight"},
      {std::regex(R"(^cls\.predictions\.decoder\.bias$)"), "cls.predictions.bias"},
      {std::regex(R"(^.*\.(position|token_type)_ids$)"), ""},
  }};
  static const std::regex kInEncoder(R"(^(embeddings|encoder|transformer|pooler)\.)");
  for (const auto& [old, current] : kRenamings) name = std::regex_replace(name, old, current);
  return std::regex_search(name, kInEncoder) ? join_keys(encoder, name) : name;
}

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter() { return std::make_shared<Adapter>(); }

ImportRules import_rules(const Structure& structure) {
  return {.rename = std::bind_front(current_name, structure.encoder),
          .heads = {structure.path_of("pooler"), "cls.predictions", "cls.seq_relationship", "lm_head",
                    "vocab_transform", "vocab_layer_norm", "vocab_projector", "pre_classifier", "classifier.dense",
                    "classifier.out_proj", "classifier", "qa_outputs"},
          .class_head = structure.classifier,
          .token_table = structure.path_of("embeddings.word_embeddings.weight")};
}

}  // namespace stoker::bert
