#include "stoker/models/resnet/adapter.h"

#include <regex>

#include "stoker/models/torchvision_adapter.h"

namespace stoker::resnet {
namespace {

class Adapter final : public TorchvisionAdapter {
 public:
  Adapter(const std::string& name, const ResNetOptions& options)
      : TorchvisionAdapter(name),
        name_(name),
        identity_{{"model_type", "resnet"},
                  {"depths", options.depths},
                  {"layer_type", options.bottleneck ? "bottleneck" : "basic"}},
        settings_{{"embedding_size", options.width},
                  {"hidden_act", "relu"},
                  {"downsample_in_first_stage", false},
                  {"downsample_in_bottleneck", false}} {
    for (size_t stage = 0; stage < options.depths.size(); ++stage)
      settings_["hidden_sizes"].push_back((options.width << stage) * (options.bottleneck ? 4 : 1));
  }

  std::vector<std::string> architectures() const override { return {name_}; }

  bool recognizes(const ModelConfig& config) const override {
    const auto has = [&](const char* key) { return config.json.value(key, Json()) == identity_[key]; };
    return TorchvisionAdapter::recognizes(config) || (has("model_type") && has("depths") && has("layer_type"));
  }

  void check(const ModelConfig& config, const Json& schema) const override {
    TorchvisionAdapter::check(config, schema);
    if (config.json.value("model_type", Json()) == "resnet")
      config.expect(settings_, "Choose a plain ResNet, and set model=auto");
  }

 private:
  std::string name_;
  Json identity_;
  Json settings_;
};

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter(const std::string& name, const ResNetOptions& options) {
  return std::make_shared<Adapter>(name, options);
}

std::string torchvision_name(const std::string& name) {
  static const std::regex kLayer(
      R"((?:resnet\.)?(?:embedder\.embedder|encoder\.stages\.(\d)\.layers\.(\d{1,3})\.(?:layer\.(\d)|shortcut))\.(convolution|normalization)(\.\w{1,40}))");
  if (name.starts_with("classifier.1.")) return "fc" + name.substr(name.rfind('.'));
  std::smatch match;
  if (!std::regex_match(name, match, kLayer)) return name;
  const bool is_norm = match[4] == "normalization";
  const std::string block = match[1].matched ? fmt::format("layer{}.{}.", std::stoi(match[1]) + 1, match.str(2)) : "";
  if (match[1].matched && !match[3].matched)
    return fmt::format("{}downsample.{}{}", block, is_norm ? 1 : 0, match.str(5));
  return fmt::format("{}{}{}{}", block, is_norm ? "bn" : "conv", match[3].matched ? std::stoi(match[3]) + 1 : 1,
                     match.str(5));
}

}  // namespace stoker::resnet
