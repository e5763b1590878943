#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"
#include "stoker/nn/norm.h"

namespace stoker {

/// The layers of a ResNet that come before its first residual block.
enum class Stem : uint8_t {
  kImageNet,  ///< A 7×7 convolution and a max-pool, which shrink the image fourfold.
  kCifar,     ///< A 3×3 convolution, which keeps the image's size.
};

inline std::vector<std::string> names_of(Stem /*unused*/) { return {"imagenet", "cifar"}; }

/// Residual networks with torchvision's structure, parameter names and initialisation. They map images
/// [N, C, H, W] to logits [N, classes].
struct ResNetOptions {
  using Kind = Model;

  std::vector<int64_t> depths;  ///< The number of blocks in each stage.
  int64_t width = 64;           ///< The first stage's channels. Each later stage doubles them.
  bool bottleneck = false;      ///< Whether blocks are 1×1, 3×3, 1×1 bottlenecks instead of two 3×3 convolutions.
  Stem stem = Stem::kImageNet;
  nn::NormOptions norm;

  void describe(Fields& fields);
  std::unique_ptr<Model> build(const Model::Context& context) const;
  std::shared_ptr<const CheckpointAdapter> adapter_for(const char* name) const;
};

struct ResNet8Options : ResNetOptions {
  static constexpr auto kName = "resnet8";
  static constexpr auto kHelp = "A small residual network: one block each of 16, 32 and 64 channels";

  ResNet8Options() : ResNetOptions{.depths = {1, 1, 1}, .width = 16, .stem = Stem::kCifar, .norm = {.groups = 8}} {}
  auto adapter() const { return adapter_for(kName); }
};

struct ResNet18Options : ResNetOptions {
  static constexpr auto kName = "resnet18";
  static constexpr auto kHelp = "ResNet-18, as in torchvision";

  ResNet18Options() : ResNetOptions{.depths = {2, 2, 2, 2}} {}
  auto adapter() const { return adapter_for(kName); }
};

struct ResNet34Options : ResNetOptions {
  static constexpr auto kName = "resnet34";
  static constexpr auto kHelp = "ResNet-34, as in torchvision";

  ResNet34Options() : ResNetOptions{.depths = {3, 4, 6, 3}} {}
  auto adapter() const { return adapter_for(kName); }
};

struct ResNet50Options : ResNetOptions {
  static constexpr auto kName = "resnet50";
  static constexpr auto kHelp = "ResNet-50, as in torchvision";

  ResNet50Options() : ResNetOptions{.depths = {3, 4, 6, 3}, .bottleneck = true} {}
  auto adapter() const { return adapter_for(kName); }
};

}  // namespace stoker
