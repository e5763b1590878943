#include "stoker/models/transformer/adapter.h"

#include <algorithm>

#include "stoker/data/text/pair_batch.h"
#include "stoker/models/transformer/transformer.h"

namespace stoker::transformer {
namespace {

constexpr std::array<ConfigKey, 5> kConfigKeys{{
    {"layers", "encoder_layers"},
    {"decoder_layers", "decoder_layers"},
    {"hidden", "d_model"},
    {"heads", "encoder_attention_heads"},
    {"feed_forward", "encoder_ffn_dim"},
}};

class Adapter final : public CheckpointAdapter {
 public:
  bool recognizes(const ModelConfig& config) const override {
    const Json type = config.json.value("model_type", Json());
    return type == "marian" || type == "pegasus";
  }

  bool leaves_architecture_open(const Source& model) const override {
    return lacks_an_option<TransformerOptions>(model);
  }

  Value options_from(const ModelConfig& config) const override {
    if (config.json.empty()) return Value::map();
    const bool is_pre = config.json.value("model_type", Json()) == "pegasus";
    const Json needed = {{"model_type", is_pre ? "pegasus" : "marian"},
                         {"activation_function", "relu"},
                         {"scale_embedding", true},
                         {"decoder_attention_heads", config.json.value("encoder_attention_heads", Json())}};
    // Unlike `ModelConfig::expect`, this refuses a missing key too, since transformers' defaults differ from these.
    for (const auto& [key, value] : needed.items()) {
      if (const Json given = config.json.value(key, Json()); given != value)
        throw InputError("{}: {} must be {}; got {:.100}. Choose a translation model that Stoker exported",
                         config.place, key, value.dump(), dump(given));
    }
    Value options = options_in(config, kConfigKeys);
    options.set("norm", Value::scalar(is_pre ? "pre" : "post"));
    return options;
  }

  std::vector<std::string> fixed_options() const override { return {"heads", "norm"}; }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    const Json& model = recipe.at("model");
    const PairSchema pairs = PairSchema::from(schema);
    const SentencePiece& vocabulary = *pairs.vocabulary;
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

    ExportFiles files = vocabulary.files(pairs.max_length);
    files["config.json"] = dump(config, 2) + "\n";
    return files;
  }
};

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter() { return std::make_shared<Adapter>(); }

}  // namespace stoker::transformer
