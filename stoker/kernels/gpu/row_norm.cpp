#include "stoker/kernels/gpu/cuda/row_norm.h"

#include "stoker/kernels/gpu/launch.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::gpu {
namespace {

/// A layer norm of `dropout(x) + residual`, or an RMSNorm. The inputs are x, the gain, the bias, the residual and the
/// dropout's keys, of which the last three may be undefined.
class FusedRowNorm final : public Op {
 public:
  FusedRowNorm(bool is_centred, double epsilon, double dropout_rate)
      : Op(is_centred ? "layer_norm" : "rms_norm"), is_centred_(is_centred), epsilon_(epsilon), rate_(dropout_rate) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [gain, bias, residual] = std::tie(inputs[1], inputs[2], inputs[3]);
    const at::Tensor x = dense(inputs[0]);
    const at::Tensor keys = dense(inputs[4]);
    const bool makes_sum = residual.defined() || keys.defined();
    const at::Tensor input = makes_sum ? at::empty(x.sizes(), x.options()) : x;
    const at::Tensor statistics = gain.new_empty({x.size(0), 2});
    at::Tensor y = at::empty(x.sizes(), x.options());
    launch(Grid::warp_for_each_row(x), cuda::RowNorm{{shape_of(x), input, statistics, dense(gain), is_centred_},
                                                     makes_sum ? x : at::Tensor(),
                                                     cuda::Masks::at_rate(rate_, keys),
                                                     dense(residual),
                                                     dense(bias),
                                                     epsilon_,
                                                     y});
    saved = {input, statistics, gain, bias, keys};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [input, statistics, keys] = std::tie(saved[0], saved[1], saved[4]);
    const at::Tensor gain = dense(saved[2]);
    const at::Tensor dy = dense(gradient);
    const cuda::NormedRows rows{shape_of(input), input, statistics, gain, is_centred_};

    const auto new_gradient = [&](bool is_wanted) {
      return is_wanted ? at::empty(dy.sizes(), dy.options()) : at::Tensor();
    };
    const at::Tensor dinput = new_gradient(!keys.defined() || wants_gradient(3));
    const at::Tensor dropped = new_gradient(keys.defined());
    launch(Grid::warp_for_each_row(dy),
           cuda::RowNormGradient{rows, dy, cuda::Masks::at_rate(rate_, keys), dinput, dropped});

    const GradientSink dgain(saved[2]);
    const GradientSink dbias(saved[3]);
    if (dgain.is_wanted() || dbias.is_wanted()) {
      const at::Tensor sums = new_partial_sums(dy, 2);
      launch(Grid::for_column_sums(dy), cuda::RowNormSums{rows, dy, sums});
      add_partial_sums(dgain.buffer(), dbias.buffer(), sums);
    }
    return {keys.defined() ? dropped : dinput, dgain.result(), dbias.result(), dinput};
  }

 private:
  bool is_centred_;
  double epsilon_;
  double rate_;
};

}  // namespace

void add_row_norm_kernels(KernelTable& table) {
  table.layer_norm = [](const at::Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout) {
    const at::Tensor keys = dropout.rate > 0 ? upload(dropout.keys, x.device()) : at::Tensor();
    return kernels::apply(c10::make_intrusive<FusedRowNorm>(/*is_centred=*/true, epsilon, dropout.rate),
                          {x, epilogue.weight, epilogue.bias, epilogue.residual, keys});
  };
  table.rms_norm = [](const at::Tensor& x, const at::Tensor& gain, double epsilon) {
    return kernels::apply(c10::make_intrusive<FusedRowNorm>(/*is_centred=*/false, epsilon, 0), {x, gain, {}, {}, {}});
  };
}

}  // namespace stoker::kernels::gpu
