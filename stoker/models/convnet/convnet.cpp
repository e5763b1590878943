#include "stoker/models/convnet/convnet.h"

#include <algorithm>

#include "stoker/data/images/image.h"
#include "stoker/models/onnx_builder.h"
#include "stoker/nn/conv2d.h"
#include "stoker/nn/linear.h"
#include "stoker/nn/whitening.h"

namespace stoker {
namespace {

constexpr int64_t kLargestGrid = 4;

constexpr nn::Window kConvolutionWindow{.size = 3, .padding = 1};
constexpr nn::Window kPoolWindow{.size = 2, .stride = 2};

bool can_pool(Size size) { return std::min(size.height, size.width) >= 2; }
Size pooled(Size size) { return can_pool(size) ? Size{size.height / 2, size.width / 2} : size; }
at::Tensor pooled(const at::Tensor& x) {
  return can_pool({x.size(2), x.size(3)}) ? kernels::max_pool2d(x, kPoolWindow) : x;
}

Size whitened(Size size) {
  return {nn::Whitening::kWindow.positions(size.height), nn::Whitening::kWindow.positions(size.width)};
}

nn::Activation activation_of(const ConvNetOptions& options) {
  return options.activation == ConvNetActivation::kGelu ? nn::Activation::kGelu : nn::Activation::kRelu;
}

/// A convolution, a norm and an activation function.
class Unit : public nn::Layer {
 public:
  Unit(int64_t in, int64_t out, const ConvNetOptions& options)
      : conv_(add<nn::Conv2d>("conv",
                              nn::Conv2dOptions{in, out, kConvolutionWindow, /*bias=*/false,
                                                options.identity_init ? std::optional(nn::Initializer::identity(9 * in))
                                                                      : std::nullopt})),
        norm_(register_module("norm", options.norm.make(out))),
        activation_(activation_of(options)) {}

  at::Tensor convolve(const at::Tensor& x) const { return conv_->forward(x); }
  at::Tensor finish(const at::Tensor& x, const nn::ForwardContext& context, const at::Tensor& residual = {}) {
    if (!residual.defined() || activation_ == nn::Activation::kRelu)
      return norm_->forward(x, context, activation_, residual);
    // The norm's kernel fuses only ReLU after a residual.
    return kernels::activate(norm_->forward(x, context, nn::Activation::kNone, residual), activation_);
  }

 private:
  std::shared_ptr<nn::Conv2d> conv_;
  std::shared_ptr<nn::Norm> norm_;
  nn::Activation activation_;
};

/// One stage of the network: a unit that changes the number of channels, `depth - 1` more units, and a max-pool.
class Stage : public Unit {
 public:
  Stage(int64_t in, int64_t out, int64_t depth, const ConvNetOptions& options)
      : Unit(in, out, options), is_residual_(options.residual), pools_early_(options.pools_early) {
    for (int64_t i = 1; i < depth; ++i) rest_.push_back(add<Unit>(fmt::format("residual{}", i), out, out, options));
  }

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) {
    at::Tensor y = finish(pools_early_ ? pooled(convolve(x)) : convolve(x), context);
    for (const auto& unit : rest_) y = unit->finish(unit->convolve(y), context, is_residual_ ? y : at::Tensor());
    return pools_early_ ? y : pooled(y);
  }

 private:
  bool is_residual_;
  bool pools_early_;
  std::vector<std::shared_ptr<Unit>> rest_;
};

/// Pools the feature map before the linear layer, which lets the model take images of any size. Averages over a small
/// grid keep coarse positions. Without a grid, each channel's maximum is taken.
class PoolingHead : public torch::nn::Module {
 public:
  PoolingHead(int64_t channels, std::optional<Size> grid, int64_t classes)
      : grid_(grid),
        fc_(register_module("fc", std::make_shared<nn::Linear>(channels * (grid ? grid->area() : 1), classes))) {}

  at::Tensor forward(const at::Tensor& x) {
    if (!grid_) return fc_->forward(x.permute({0, 2, 3, 1}).amax({1, 2}));
    const bool fits = Size{x.size(2), x.size(3)} == *grid_;
    return fc_->forward((fits ? x : at::adaptive_avg_pool2d(x, {grid_->height, grid_->width})).flatten(1));
  }

 private:
  std::optional<Size> grid_;
  std::shared_ptr<nn::Linear> fc_;
};

std::string add_head_pool(OnnxBuilder& graph, const std::string& x, Size size, std::optional<Size> grid) {
  if (!grid) return graph.op("GlobalMaxPool", {x});
  // ONNX has no adaptive pool, so a matrix averages along each side.
  const auto averages = [](int64_t from, int64_t to) { return at::adaptive_avg_pool1d(at::eye(from), to); };
  return graph.op("MatMul", {graph.constant(averages(size.height, grid->height).t()),
                             graph.op("MatMul", {x, graph.constant(averages(size.width, grid->width))})});
}

void build_convnet_graph(const ConvNetOptions& options, const ImageSchema& images, std::optional<Size> grid,
                         OnnxBuilder& graph) {
  Size size = options.whitening ? whitened(images.eval_size) : images.eval_size;
  const auto convolve = [&](const std::string& x, const std::string& unit) {
    return graph.convolution(x, unit + ".conv", kConvolutionWindow);
  };
  const auto finish = [&](const std::string& x, const std::string& unit, const std::string& residual = "") {
    std::string y = graph.image_norm(x, unit + ".norm", options.norm);
    if (!residual.empty()) y = graph.op("Add", {y, residual});
    return options.activation == ConvNetActivation::kGelu ? graph.gelu(y) : graph.op("Relu", {y});
  };
  const auto pool = [&](const std::string& x) {
    return can_pool(std::exchange(size, pooled(size))) ? graph.max_pool(x, kPoolWindow) : x;
  };
  std::string x = graph.image_input(images);
  if (options.whitening) x = finish(graph.convolution(x, "whitening", nn::Whitening::kWindow), "whitening");
  for (size_t index = 0; index < options.widths.size(); ++index) {
    const std::string stage = fmt::format("stages.{}", index);
    x = finish(options.pools_early ? pool(convolve(x, stage)) : convolve(x, stage), stage);
    for (int64_t i = 1; options.depths && i < options.depths->at(index); ++i) {
      const std::string unit = fmt::format("{}.residual{}", stage, i);
      x = finish(convolve(x, unit), unit, options.residual ? x : "");
    }
    if (!options.pools_early) x = pool(x);
  }
  graph.image_output(graph.linear(graph.op("Flatten", {add_head_pool(graph, x, size, grid)}), "fc"), images);
}

void check_whitening(const ConvNetOptions& options, const ImageSchema& images) {
  if (options.norm.kind == nn::NormKind::kGroup)
    throw OptionError("whitening", "needs the statistics of a batch; turn it off, or set norm to batch or sync_batch");
  if (!can_pool(images.train_size) || !can_pool(images.eval_size))
    throw OptionError("whitening", "needs images of at least 2×2 pixels; turn it off, or resize the images");
}

}  // namespace

void ConvNetOptions::describe(Fields& fields) {
  fields.add("widths", widths, "The number of channels in each stage").at_least(1).at_most(16384);
  fields.add("depths", depths, "The number of convolutions in each stage. auto uses one in each stage")
      .or_word("auto")
      .at_least(1)
      .at_most(64);
  norm.describe(fields);
  fields.add("activation", activation, "The activation function after each norm");
  fields.add("residual", residual, "Give each convolution except a stage's first a residual connection");
  fields.add(
      "pools_early", pools_early,
      "Pool right after a stage's first convolution instead of at its end, so the rest has a quarter of the work");
  fields.add("whitening", whitening,
             "Start with a fixed layer that whitens 2×2 patches of the image, which speeds up learning on photographs");
  fields.add("identity_init", identity_init, "Start each convolution as a copy of its input, instead of at random");
  fields.add(
      "head", head,
      "What the linear layer reads. grid is the averages over up to 4×4 cells, and max is each channel's maximum");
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
  if (whitening) {
    check_whitening(*this, images);
    model->add("whitening",
               std::make_shared<nn::Whitening>(channels, norm.kind == nn::NormKind::kSyncBatch, activation_of(*this)));
    channels = nn::Whitening::outputs_for(channels);
    size = whitened(size);
  }
  for (size_t i = 0; i < widths.size(); ++i) {
    model->add(fmt::format("stages.{}", i),
               std::make_shared<Stage>(channels, widths[i], depths ? depths->at(i) : 1, *this));
    channels = widths[i];
    size = pooled(size);
  }
  std::optional<Size> grid;
  if (head == ConvNetHead::kGrid) grid = {std::min(size.height, kLargestGrid), std::min(size.width, kLargestGrid)};
  model->add("", std::make_shared<PoolingHead>(channels, grid, std::ssize(images.classes)));
  model->build_onnx = std::bind_front(build_convnet_graph, *this, images, grid);
  return model;
}

}  // namespace stoker
