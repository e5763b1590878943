#pragma once

#include <optional>

#include "stoker/config/options.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

namespace stoker {

enum class VitSize : uint8_t { kTiny, kSmall, kBase, kLarge };

inline std::vector<std::string> names_of(VitSize /*unused*/) { return {"tiny", "small", "base", "large"}; }

/// The variants of the architecture, by their `model_type` in transformers.
enum class VitFamily : uint8_t { kVit, kDinov2 };

inline std::vector<std::string> names_of(VitFamily /*unused*/) { return {"vit", "dinov2"}; }

/// The Vision Transformer of Dosovitskiy et al. (2021), with the structure and the parameter names of transformers'
/// `ViTForImageClassification` or `Dinov2ForImageClassification`. It maps images [N, C, H, W] to logits [N, classes].
struct VitOptions {
  using Kind = Model;
  static constexpr auto kName = "vit";
  static constexpr auto kHelp =
      "The Vision Transformer, which includes DINOv2. Unless size is set, init.from supplies the architecture";

  VitFamily family = VitFamily::kVit;
  VitSize size = VitSize::kBase;
  std::optional<int64_t> layers;
  std::optional<int64_t> hidden;
  std::optional<int64_t> heads;
  std::optional<int64_t> feed_forward;
  int64_t patch_size = 16;
  double dropout = 0;
  double attention_dropout = 0;
  double stochastic_depth = 0;
  bool qkv_bias = true;
  double norm_epsilon = 1e-6;
  double initializer_range = 0.02;

  /// Returns the path of a module of the encoder, such as "vit.embeddings" for "embeddings".
  std::string path_of(std::string_view module) const {
    return join_keys(names_of(family)[static_cast<size_t>(family)], module);
  }

  void describe(Fields& fields);
  /// Fills in the dimensions that follow from `size`.
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
