#include "tests/support/stock_resnet.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include "stoker/models/own_module.h"

namespace stoker::test {
namespace {

namespace stock = torch::nn;

stock::Conv2d convolution(int64_t in, int64_t out, int64_t size, int64_t stride) {
  stock::Conv2d layer(stock::Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false));
  return layer;
}

class BasicBlock : public stock::Module {
 public:
  BasicBlock(int64_t in, int64_t out)
      : conv1_(register_module("conv1", convolution(in, out, 3, out / in))),
        conv2_(register_module("conv2", convolution(out, out, 3, 1))),
        bn1_(register_module("bn1", stock::BatchNorm2d(out))),
        bn2_(register_module("bn2", stock::BatchNorm2d(out))) {
    if (in != out)
      downsample_ =
          register_module("downsample", stock::Sequential(convolution(in, out, 1, 2), stock::BatchNorm2d(out)));
  }

  at::Tensor forward(const at::Tensor& x) {
    at::Tensor y = bn2_(conv2_(bn1_(conv1_(x)).relu_()));
    y += downsample_ ? downsample_->forward(x) : x;
    return y.relu_();
  }

 private:
  stock::Conv2d conv1_, conv2_;
  stock::BatchNorm2d bn1_, bn2_;
  stock::Sequential downsample_ = nullptr;
};

class Network : public stock::Module {
 public:
  explicit Network(int64_t classes)
      : conv1_(register_module("conv1", convolution(3, 64, 3, 1))),
        bn1_(register_module("bn1", stock::BatchNorm2d(64))),
        fc_(register_module("fc", stock::Linear(512, classes))) {
    for (int64_t in = 64, out = 64; out <= 512; in = out, out *= 2) {
      const stock::Sequential layer(std::make_shared<BasicBlock>(in, out), std::make_shared<BasicBlock>(out, out));
      layers_.emplace_back(register_module(fmt::format("layer{}", layers_.size() + 1), layer));
    }
  }

  at::Tensor forward(const at::Tensor& images) {
    at::Tensor x = bn1_(conv1_(images)).relu_();
    for (stock::Sequential& layer : layers_) x = layer->forward(x);
    return fc_(at::adaptive_avg_pool2d(x, {1, 1}).view({x.size(0), -1}));
  }

 private:
  stock::Conv2d conv1_;
  stock::BatchNorm2d bn1_;
  stock::Linear fc_;
  std::vector<stock::Sequential> layers_;
};

}  // namespace

std::unique_ptr<Model> StockResNet::build(const Model::Context& context) {
  return OwnModule(std::make_shared<Network>(std::ssize(context.schema.at("classes")))).build();
}

}  // namespace stoker::test
