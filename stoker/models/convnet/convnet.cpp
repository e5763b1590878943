#include "stoker/models/convnet/convnet.h"

#include <algorithm>

#include "stoker/data/images/image.h"
#include "stoker/models/onnx_builder.h"
#include "stoker/nn/conv2d.h"
#include "stoker/nn/linear.h"

namespace stoker {
namespace {

constexpr int64_t kLargestGrid = 4;

bool can_pool(Size size) { return std::min(size.height, size.width) >= 2; }

/// A convolution, a norm and ReLU.
class Unit : public nn::Layer {
 public:
  Unit(int64_t in, int64_t out, const nn::NormOptions& norm)
      : conv_(register_module(
            "conv", std::make_shared<nn::Conv2d>(nn::Conv2dOptions{in, out, {.size = 3, .padding = 1}, false}))),
        norm_(register_module("norm", norm.make(out))) {}

  at::Tensor convolve(const at::Tensor& x, const nn::ForwardContext& context, const at::Tensor& residual = {}) {
    return norm_->forward(conv_->forward(x), context, nn::Activation::kRelu, residual);
  }

 private:
  std::shared_ptr<nn::Conv2d> conv_;
  std::shared_ptr<nn::Norm> norm_;
};

/// One stage of the network: a unit that changes the number of channels, `depth - 1` residual units, and a max-pool.
class Stage : public Unit {
 public:
  Stage(int64_t in, int64_t out, int64_t depth, const nn::NormOptions& norm) : Unit(in, out, norm) {
    for (int64_t i = 1; i < depth; ++i)
      rest_.push_back(register_module(fmt::format("residual{}", i), std::make_shared<Unit>(out, out, norm)));
  }

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) {
    at::Tensor y = convolve(x, context);
    for (const auto& unit : rest_) y = unit->convolve(y, context, y);
    return can_pool({y.size(2), y.size(3)}) ? kernels::max_pool2d(y, {.size = 2, .stride = 2}) : y;
  }

 private:
  std::vector<std::shared_ptr<Unit>> rest_;
};

/// Average-pools the feature map to a small grid before the linear layer. The grid keeps coarse positions, and lets the
/// model take images of any size.
class GridHead : public torch::nn::Module {
 public:
  GridHead(int64_t channels, Size grid, int64_t classes)
      : grid_(grid), fc_(register_module("fc", std::make_shared<nn::Linear>(channels * grid.area(), classes))) {}

  at::Tensor forward(const at::Tensor& x) {
    const bool fits = Size{x.size(2), x.size(3)} == grid_;
    return fc_->forward((fits ? x : at::adaptive_avg_pool2d(x, {grid_.height, grid_.width})).flatten(1));
  }

 private:
  Size grid_;
  std::shared_ptr<nn::Linear> fc_;
};

void build_convnet_graph(const ConvNetOptions& options, const ImageSchema& images, Size grid, OnnxBuilder& graph) {
  const auto normalized = [&](const std::string& x, const std::string& unit) {
    return graph.image_norm(graph.convolution(x, unit + ".conv", {.size = 3, .padding = 1}), unit + ".norm",
                            options.norm);
  };
  std::string x = graph.image_input(images);
  Size size = images.eval_size;
  for (size_t stage = 0; stage < options.widths.size(); ++stage) {
    x = graph.op("Relu", {normalized(x, fmt::format("stages.{}", stage))});
    for (int64_t i = 1; options.depths && i < options.depths->at(stage); ++i)
      x = graph.op("Relu", {graph.op("Add", {normalized(x, fmt::format("stages.{}.residual{}", stage, i)), x})});
    if (!can_pool(size)) continue;
    x = graph.max_pool(x, {.size = 2, .stride = 2});
    size = {size.height / 2, size.width / 2};
  }
  // ONNX has no adaptive pool, so a matrix averages along each side.
  const auto averages = [](int64_t from, int64_t to) { return at::adaptive_avg_pool1d(at::eye(from), to); };
  x = graph.op("MatMul", {graph.constant(averages(size.height, grid.height).t()),
                          graph.op("MatMul", {x, graph.constant(averages(size.width, grid.width))})});
  graph.image_output(graph.linear(graph.op("Flatten", {x}), "fc"), images);
}

}  // namespace

void ConvNetOptions::describe(Fields& fields) {
  fields.add("widths", widths, "The number of channels in each stage").at_least(1).at_most(16384);
  fields
      .add("depths", depths,
           "The number of convolutions in each stage. All but a stage's first have a residual connection. auto uses "
           "one in each stage")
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
  model->output_layer = "fc";
  model->import_rules.heads = {model->output_layer};
  int64_t channels = images.channels;
  Size size = images.train_size;
  for (size_t i = 0; i < widths.size(); ++i) {
    model->add(fmt::format("stages.{}", i),
               std::make_shared<Stage>(channels, widths[i], depths ? depths->at(i) : 1, norm));
    channels = widths[i];
    if (can_pool(size)) size = {size.height / 2, size.width / 2};
  }
  const Size grid{std::min(size.height, kLargestGrid), std::min(size.width, kLargestGrid)};
  model->add("", std::make_shared<GridHead>(channels, grid, std::ssize(images.classes)));
  model->build_onnx = std::bind_front(build_convnet_graph, *this, images, grid);
  return model;
}

}  // namespace stoker
