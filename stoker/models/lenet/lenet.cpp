#include "stoker/models/lenet/lenet.h"

#include "stoker/data/images/image.h"
#include "stoker/models/onnx_builder.h"
#include "stoker/nn/conv2d.h"
#include "stoker/nn/linear.h"

namespace stoker {
namespace {

constexpr nn::Window kWindow{.size = 5};
constexpr int64_t kFeatureChannels = 16;

Size feature_size(Size image) {
  const auto side = [](int64_t extent) { return kWindow.positions(kWindow.positions(extent) / 2) / 2; };
  return {side(image.height), side(image.width)};
}

class Features : public torch::nn::Module {
 public:
  explicit Features(int64_t channels)
      : conv1_(register_module("conv1", std::make_shared<nn::Conv2d>(nn::Conv2dOptions{channels, 6, kWindow}))),
        conv2_(
            register_module("conv2", std::make_shared<nn::Conv2d>(nn::Conv2dOptions{6, kFeatureChannels, kWindow}))) {}

  at::Tensor forward(const at::Tensor& x) { return conv2_->forward_relu_pool(conv1_->forward_relu_pool(x)); }

 private:
  std::shared_ptr<nn::Conv2d> conv1_, conv2_;
};

class Classifier : public torch::nn::Module {
 public:
  Classifier(int64_t features, int64_t classes)
      : fc1_(register_module("fc1", std::make_shared<nn::Linear>(features, 120))),
        fc2_(register_module("fc2", std::make_shared<nn::Linear>(120, 84))),
        fc3_(register_module("fc3", std::make_shared<nn::Linear>(84, classes))) {}

  at::Tensor forward(const at::Tensor& x) {
    const at::Tensor hidden = fc1_->forward(x.flatten(1), nn::Activation::kRelu);
    return fc3_->forward(fc2_->forward(hidden, nn::Activation::kRelu));
  }

 private:
  std::shared_ptr<nn::Linear> fc1_, fc2_, fc3_;
};

void build_lenet_graph(const ImageSchema& images, OnnxBuilder& graph) {
  std::string x = graph.image_input(images);
  for (const char* layer : {"conv1", "conv2"})
    x = graph.max_pool(graph.op("Relu", {graph.convolution(x, layer, kWindow)}), {.size = 2, .stride = 2});
  x = graph.op("Flatten", {x});
  for (const char* layer : {"fc1", "fc2"}) x = graph.op("Relu", {graph.linear(x, layer)});
  graph.image_output(graph.linear(x, "fc3"), images);
}

}  // namespace

std::unique_ptr<Model> LeNetOptions::build(const Model::Context& context) {
  const ImageSchema images = ImageSchema::from(context.schema);
  const Size features = feature_size(images.train_size);
  if (features.area() == 0) {
    throw OptionError("", "lenet needs images of at least 16×16; got {}. Resize them, or use convnet",
                      images.train_size.str());
  }
  if (feature_size(images.eval_size) != features) {
    throw OptionError("",
                      "lenet takes images of one size; got {} for training and {} for evaluation. Make "
                      "data.transforms agree, or use convnet",
                      images.train_size.str(), images.eval_size.str());
  }
  auto model = std::make_unique<Model>();
  model->output_layer = "fc3";
  model->import_rules.heads = {model->output_layer};
  model->add("", std::make_shared<Features>(images.channels));
  model->add("", std::make_shared<Classifier>(kFeatureChannels * features.area(), std::ssize(images.classes)));
  model->build_onnx = std::bind_front(build_lenet_graph, images);
  return model;
}

}  // namespace stoker
