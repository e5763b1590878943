#include "stoker/models/resnet/resnet.h"

#include <cmath>
#include <optional>

#include "stoker/data/images/image.h"
#include "stoker/models/onnx_builder.h"
#include "stoker/models/resnet/adapter.h"
#include "stoker/nn/conv2d.h"
#include "stoker/nn/linear.h"

namespace stoker {
namespace {

using nn::Activation;

struct ConvShape {
  int64_t in;
  int64_t out;
  int64_t size;
  int64_t stride = 1;

  nn::Window window() const { return {size, stride, size / 2}; }
};

constexpr nn::Window kStemPool{.size = 3, .stride = 2, .padding = 1};

ConvShape stem_shape(int64_t channels, const ResNetOptions& options) {
  return options.stem == Stem::kImageNet ? ConvShape{channels, options.width, 7, 2}
                                         : ConvShape{channels, options.width, 3};
}

/// Returns the convolution that projects a block's input, if its `path` changes the shape.
std::optional<ConvShape> shortcut_of(const std::vector<ConvShape>& path) {
  ConvShape shortcut{path.front().in, path.back().out, 1};
  for (const ConvShape& shape : path) shortcut.stride *= shape.stride;
  return shortcut.stride != 1 || shortcut.in != shortcut.out ? std::optional(shortcut) : std::nullopt;
}

/// A convolution and the norm after it. It is not a module itself, because that would add a level that torchvision's
/// parameter names do not have.
class ConvNorm {
 public:
  ConvNorm(torch::nn::Module& owner, const std::string& conv_name, const std::string& norm_name, ConvShape shape,
           const nn::NormOptions& norm) {
    const auto fan_out = static_cast<double>(shape.out * shape.size * shape.size);
    const nn::Conv2dOptions options{shape.in, shape.out, shape.window(),
                                    /*bias=*/false, nn::Initializer::normal(std::sqrt(2 / fan_out))};
    conv_ = owner.register_module(conv_name, std::make_shared<nn::Conv2d>(options));
    norm_ = owner.register_module(norm_name, norm.make(shape.out));
  }

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context, Activation activation,
                     const at::Tensor& residual = {}) const {
    return norm_->forward(conv_->forward(x), context, activation, residual);
  }

 private:
  std::shared_ptr<nn::Conv2d> conv_;
  std::shared_ptr<nn::Norm> norm_;
};

class StemBlock : public nn::Layer {
 public:
  StemBlock(int64_t channels, const ResNetOptions& options)
      : shrinks_(options.stem == Stem::kImageNet),
        conv_(*this, "conv1", "bn1", stem_shape(channels, options), options.norm) {}

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) {
    const at::Tensor y = conv_.forward(x, context, Activation::kRelu);
    return shrinks_ ? kernels::max_pool2d(y, kStemPool) : y;
  }

 private:
  bool shrinks_;
  ConvNorm conv_;
};

/// Computes relu(path(x) + x), with x projected if the path changes its shape.
class ResidualBlock : public nn::Layer {
 public:
  ResidualBlock(const std::vector<ConvShape>& path, const nn::NormOptions& norm) {
    for (const ConvShape& shape : path) {
      const size_t number = path_.size() + 1;
      path_.emplace_back(*this, fmt::format("conv{}", number), fmt::format("bn{}", number), shape, norm);
    }
    if (const std::optional<ConvShape> shortcut = shortcut_of(path)) {
      downsample_.emplace(*register_module("downsample", std::make_shared<Module>()), "0", "1", *shortcut, norm);
    }
  }

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) {
    const at::Tensor shortcut = downsample_ ? downsample_->forward(x, context, Activation::kNone) : x;
    at::Tensor y = x;
    for (const ConvNorm& layer : path_)
      y = layer.forward(y, context, Activation::kRelu, &layer == &path_.back() ? shortcut : at::Tensor());
    return y;
  }

 private:
  std::vector<ConvNorm> path_;
  std::optional<ConvNorm> downsample_;
};

class AveragingHead : public torch::nn::Module {
 public:
  AveragingHead(int64_t channels, int64_t classes)
      : fc_(register_module("fc", std::make_shared<nn::Linear>(channels, classes))) {}

  at::Tensor forward(const at::Tensor& x) { return fc_->forward(kernels::global_average_pool(x)); }

 private:
  std::shared_ptr<nn::Linear> fc_;
};

std::vector<ConvShape> residual_path(int64_t in, int64_t width, int64_t stride, bool bottleneck) {
  if (bottleneck) return {{in, width, 1}, {width, width, 3, stride}, {width, 4 * width, 1}};
  return {{in, width, 3, stride}, {width, width, 3}};
}

/// Calls `visit` with the name and the convolutions of each residual block, and returns the last one's channels.
int64_t for_each_block(const ResNetOptions& options,
                       const std::function<void(const std::string&, const std::vector<ConvShape>&)>& visit) {
  int64_t channels = options.width;
  for (size_t stage = 0; stage < options.depths.size(); ++stage) {
    for (int64_t block = 0; block < options.depths[stage]; ++block) {
      const auto path =
          residual_path(channels, options.width << stage, stage > 0 && block == 0 ? 2 : 1, options.bottleneck);
      visit(fmt::format("layer{}.{}", stage + 1, block), path);
      channels = path.back().out;
    }
  }
  return channels;
}

void build_resnet_graph(const ResNetOptions& options, const ImageSchema& images, OnnxBuilder& graph) {
  const auto conv_norm = [&](const std::string& x, const std::string& conv, const std::string& norm, ConvShape shape) {
    return graph.image_norm(graph.convolution(x, conv, shape.window()), norm, options.norm);
  };
  std::string x =
      graph.op("Relu", {conv_norm(graph.image_input(images), "conv1", "bn1", stem_shape(images.channels, options))});
  if (options.stem == Stem::kImageNet) x = graph.max_pool(x, kStemPool);
  for_each_block(options, [&](const std::string& block, const std::vector<ConvShape>& path) {
    const std::optional<ConvShape> projection = shortcut_of(path);
    const std::string shortcut =
        projection ? conv_norm(x, block + ".downsample.0", block + ".downsample.1", *projection) : x;
    for (size_t i = 1; i <= path.size(); ++i) {
      x = conv_norm(x, fmt::format("{}.conv{}", block, i), fmt::format("{}.bn{}", block, i), path[i - 1]);
      x = graph.op("Relu", {i < path.size() ? x : graph.op("Add", {x, shortcut})});
    }
  });
  graph.image_output(graph.linear(graph.op("Flatten", {graph.op("GlobalAveragePool", {x})}), "fc"), images);
}

}  // namespace

void ResNetOptions::describe(Fields& fields) {
  fields.add("stem", stem,
             "The first layers. imagenet shrinks the image to a quarter of its side, and cifar keeps its size, for "
             "small images");
  norm.describe(fields);
}

std::unique_ptr<Model> ResNetOptions::build(const Model::Context& context) const {
  const ImageSchema images = ImageSchema::from(context.schema);
  auto model = std::make_unique<Model>();
  model->output_layer = "fc";
  model->import_rules.heads = {model->output_layer};
  model->add("", std::make_shared<StemBlock>(images.channels, *this));
  const int64_t channels = for_each_block(*this, [&](const std::string& name, const std::vector<ConvShape>& path) {
    model->add(name, std::make_shared<ResidualBlock>(path, norm));
  });
  model->add("", std::make_shared<AveragingHead>(channels, std::ssize(images.classes)));
  model->import_rules.rename = resnet::torchvision_name;
  model->build_onnx = std::bind_front(build_resnet_graph, *this, images);
  return model;
}

std::shared_ptr<const CheckpointAdapter> ResNetOptions::adapter_for(const char* name) const {
  return resnet::make_adapter(name, *this);
}

}  // namespace stoker
