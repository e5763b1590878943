// Dropout, rotary embeddings and SwiGLU, each as one kernel in each pass.
#include "stoker/kernels/gpu/cuda/elementwise.h"

#include "stoker/kernels/gpu/launch.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::gpu {
namespace {

/// The inputs are the rows and their keys. The backward pass computes the masks again.
class HashedDropout final : public Op {
 public:
  explicit HashedDropout(double rate) : Op("dropout"), rate_(rate) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    saved = {dense(inputs[1])};
    return dropped(dense(inputs[0]), saved[0]);
  }
  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    return {dropped(dense(gradient), saved[0])};
  }

 private:
  at::Tensor dropped(const at::Tensor& x, const at::Tensor& keys) const {
    at::Tensor y = at::empty(x.sizes(), x.options());
    launch(Grid::elementwise(x), cuda::ApplyDropout{shape_of(x), x, cuda::Masks::at_rate(rate_, keys), y});
    return y;
  }

  double rate_;
};

/// The inputs are the rows and their angles.
class RotaryEmbedding final : public Op {
 public:
  explicit RotaryEmbedding(int64_t heads) : Op("rotate"), heads_(heads) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    saved = {dense(inputs[1])};
    return turned(dense(inputs[0]), saved[0], 1);
  }
  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    return {turned(dense(gradient), saved[0], -1)};
  }

 private:
  at::Tensor turned(const at::Tensor& x, const at::Tensor& angles, int direction) const {
    const int64_t size = angles.size(1);
    at::Tensor y = at::empty(x.sizes(), x.options());
    launch(Grid::elementwise(x, size / 2),
           cuda::Rotate{shape_of(x), x, angles, static_cast<int>(size), heads_ * size, direction, y});
    return y;
  }

  int64_t heads_;
};

class GatedUnit final : public Op {
 public:
  GatedUnit() : Op("swiglu") {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& x = saved.emplace_back(dense(inputs[0]));
    at::Tensor y = at::empty({x.size(0), x.size(1) / 2}, x.options());
    launch(Grid::elementwise(y), cuda::Swiglu{shape_of(y), x, y});
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor& x = saved[0];
    const at::Tensor dx = at::empty(x.sizes(), x.options());
    launch(Grid::elementwise(gradient), cuda::SwigluGradient{shape_of(gradient), x, dense(gradient), dx});
    return {dx};
  }
};

}  // namespace

at::Tensor drop(const at::Tensor& x, double rate, const at::Tensor& keys) {
  return kernels::apply(c10::make_intrusive<HashedDropout>(rate), {x, keys});
}

void add_elementwise_kernels(KernelTable& table) {
  table.dropout = [](const at::Tensor& x, const Dropout& dropout) {
    return drop(x, dropout.rate, upload(dropout.keys, x.device()));
  };
  table.rotate = [](const at::Tensor& x, const at::Tensor& angles, int64_t heads) {
    return kernels::apply(c10::make_intrusive<RotaryEmbedding>(heads), {x, angles});
  };
  table.swiglu = [](const at::Tensor& x) { return kernels::apply(c10::make_intrusive<GatedUnit>(), {x}); };
}

}  // namespace stoker::kernels::gpu
