#include "stoker/models/convnet.h"

#include <algorithm>

#include "stoker/data/images/image.h"
#include "stoker/nn/dense.h"

namespace stoker {
namespace {

constexpr int64_t kLargestGrid = 4;

bool can_pool(Size size) { return std::min(size.height, size.width) >= 2; }

class Unit : public torch::nn::Module {
 public:
  Unit(int64_t in, int64_t out, const nn::NormOptions& norm)
      : conv_(register_module(
            "conv", std::make_shared<nn::Conv2d>(nn::Conv2dOptions{in, out, {.size = 3, .padding = 1}, false}))),
        norm_(register_module("norm", norm.make(out))) {}

  at::Tensor convolve(const at::Tensor& x, const at::Tensor& residual = {}) {
    return norm_->forward(conv_->forward(x), nn::Activation::kRelu, residual);
  }

 private:
  std::shared_ptr<nn::Conv2d> conv_;
  std::shared_ptr<nn::Norm> norm_;
};

/// A unit that widens the map, any residual ones, and a pool.
class Stage : public Unit {
 public:
  Stage(int64_t in, int64_t out, int64_t depth, const nn::NormOptions& norm) : Unit(in, out, norm) {
    for (int64_t i = 1; i < depth; ++i)
      rest_.push_back(register_module(fmt::format("residual{}", i), std::make_shared<Unit>(out, out, norm)));
  }

  at::Tensor forward(const at::Tensor& x) {
    at::Tensor y = convolve(x);
    for (const auto& unit : rest_) y = unit->convolve(y, y);
    return can_pool({y.size(2), y.size(3)}) ? kernels::max_pool2d(y, {.size = 2, .stride = 2}) : y;
  }

 private:
  std::vector<std::shared_ptr<Unit>> rest_;
};

/// Averages the map down to a small grid, which keeps where things are and still takes any size.
class Head : public torch::nn::Module {
 public:
  Head(int64_t channels, Size grid, int64_t classes)
      : grid_(grid), fc_(register_module("fc", std::make_shared<nn::Linear>(channels * grid.area(), classes))) {}

  at::Tensor forward(const at::Tensor& x) {
    const bool fits = Size{x.size(2), x.size(3)} == grid_;
    return fc_->forward((fits ? x : at::adaptive_avg_pool2d(x, {grid_.height, grid_.width})).flatten(1));
  }

 private:
  Size grid_;
  std::shared_ptr<nn::Linear> fc_;
};

}  // namespace

void ConvNetOptions::describe(Fields& fields) {
  fields.add("widths", widths, "The channels of each stage").at_least(1).at_most(16384);
  fields.add("depths", depths, "The convolutions of each stage, of which the later ones are residual; auto is one")
      .or_word("auto")
      .at_least(1)
      .at_most(64);
  norm.describe(fields);
}

std::unique_ptr<Model> ConvNetOptions::build(const Model::Context& context) const {
  if (widths.empty()) throw OptionError("widths", "must have at least one stage, such as [16, 32, 64]");
  if (depths && depths->size() != widths.size())
    throw OptionError("depths", "must have a number for each of the {} widths; got {}", widths.size(), depths->size());
  const ImageSchema images = ImageSchema::from(context.schema);
  auto model = std::make_unique<Model>();
  model->import_rules.heads = {"fc"};
  int64_t channels = images.channels;
  Size size = images.train_size;
  for (size_t i = 0; i < widths.size(); ++i) {
    model->add(fmt::format("stages.{}", i),
               std::make_shared<Stage>(channels, widths[i], depths ? depths->at(i) : 1, norm));
    channels = widths[i];
    if (can_pool(size)) size = {size.height / 2, size.width / 2};
  }
  const Size grid{std::min(size.height, kLargestGrid), std::min(size.width, kLargestGrid)};
  model->add("", std::make_shared<Head>(channels, grid, std::ssize(images.classes)));
  return model;
}

}  // namespace stoker
