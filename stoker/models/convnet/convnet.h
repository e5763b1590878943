#pragma once

#include <memory>
#include <vector>

#include "stoker/models/model.h"
#include "stoker/models/torchvision_adapter.h"
#include "stoker/nn/norm.h"

namespace stoker {

enum class ConvNetActivation : uint8_t { kRelu, kGelu };
inline std::vector<std::string> names_of(ConvNetActivation /*unused*/) { return {"relu", "gelu"}; }

enum class ConvNetHead : uint8_t { kGrid, kMax };
inline std::vector<std::string> names_of(ConvNetHead /*unused*/) { return {"grid", "max"}; }

/// A plain convolutional network. It maps images [N, C, H, W] of any size to logits [N, classes].
struct ConvNetOptions {
  using Kind = Model;
  static constexpr auto kName = "convnet";
  static constexpr auto kHelp =
      "A small network for images of any size: stages of 3×3 convolution, norm, ReLU and pooling, then a linear layer";

  std::vector<int64_t> widths{16, 32, 64};
  std::optional<std::vector<int64_t>> depths;
  nn::NormOptions norm{.groups = 8};
  ConvNetActivation activation = ConvNetActivation::kRelu;
  bool residual = true;
  bool pools_early = false;
  bool whitening = false;
  bool identity_init = false;
  ConvNetHead head = ConvNetHead::kGrid;

  void describe(Fields& fields);
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static auto adapter() { return torchvision_adapter(kName); }
};

}  // namespace stoker
