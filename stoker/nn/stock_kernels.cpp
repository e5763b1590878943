#include "stoker/nn/stock_kernels.h"

#include <ATen/InferSize.h>
#include <torch/autograd.h>
#include <torch/library.h>

#include "stoker/kernels/precision.h"
#include "stoker/kernels/sequence_ops.h"
#include "stoker/nn/subgraph.h"

namespace stoker::nn {
namespace {

using MaybeTensor = std::optional<at::Tensor>;

/// The key of a kind of autocast that LibTorch names, but registers nothing for. It comes before autograd's.
constexpr c10::DispatchKey kStockKey = c10::DispatchKey::AutocastIPU;

/// Turns the key off, so that a call reaches LibTorch's own kernel.
struct Passing : c10::impl::ExcludeDispatchKeyGuard {
  Passing() : ExcludeDispatchKeyGuard(kStockKey) {}
};

/// Whether the tuned kernels take this activation with these parameters, each of which may be absent.
bool suits_kernels(const at::Tensor& x, std::initializer_list<MaybeTensor> parameters = {}) {
  const auto is_plain = [](const at::Tensor& tensor) {
    return tensor.is_cpu() && tensor.layout() == at::kStrided && tensor.numel() > 0;
  };
  const bool is_half = x.scalar_type() == at::kBFloat16 && Scoped<kernels::Policy>::current().half == at::kBFloat16;
  return is_plain(x) && (x.scalar_type() == at::kFloat || is_half) &&
         std::ranges::all_of(parameters, [&](const MaybeTensor& parameter) {
           return !parameter || !parameter->defined() ||
                  (is_plain(*parameter) && parameter->scalar_type() == at::kFloat);
         });
}

bool are_given(std::initializer_list<MaybeTensor> tensors) {
  return std::ranges::all_of(tensors, [](const MaybeTensor& tensor) { return tensor && tensor->defined(); });
}

bool are_square(std::initializer_list<at::IntArrayRef> settings) {
  return std::ranges::all_of(settings,
                             [](at::IntArrayRef sides) { return !sides.empty() && sides.front() == sides.back(); });
}

at::Tensor or_undefined(const MaybeTensor& tensor) { return tensor.value_or(at::Tensor()); }

/// LibTorch's own version of an operation.
struct Original : torch::CustomClassHolder {
  explicit Original(std::function<at::Tensor(const Tensors&)> function) : run(std::move(function)) {}

  std::function<at::Tensor(const Tensors&)> run;
};

/// The tuned kernels have no second derivative, which a gradient penalty needs. So a backward pass that builds a graph
/// of its own differentiates LibTorch's version instead. Any other passes through to the tuned kernel.
struct WithSecondDerivative : torch::autograd::Function<WithSecondDerivative> {
  struct Call {
    Tensors inputs;
    c10::intrusive_ptr<Original> original;
  };

  /// `tracked` has the tuned kernel's output, and then those inputs that need a gradient.
  static at::Tensor forward(torch::autograd::AutogradContext* context, at::TensorList tracked, const Call* call) {
    context->save_for_backward(call->inputs);
    context->saved_data["original"] = c10::IValue::make_capsule(call->original);
    context->saved_data["count"] = std::ssize(tracked);
    return tracked.front().variable_data();
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& output_gradients) {
    Tensors gradients(static_cast<size_t>(context->saved_data["count"].toInt()) + 1);
    if (!at::GradMode::is_enabled()) {
      gradients[0] = output_gradients[0];
      return gradients;
    }
    const Passing passing;
    Tensors inputs = context->get_saved_variables();
    Tensors tracked;
    for (at::Tensor& input : inputs) {
      if (needs_gradient(input)) tracked.push_back(input = input.view_as(input));
      input = kernels::to_fp32(input);
    }
    const at::Tensor output = static_cast<const Original&>(*context->saved_data["original"].toCapsule()).run(inputs);
    std::ranges::copy(torch::autograd::grad({output}, tracked, {output_gradients[0].to(output.dtype())}, true, true),
                      gradients.begin() + 1);
    return gradients;
  }
};

/// Returns `tuned()` if the kernel `fits`, and otherwise `original(inputs)`.
template <class Tuned, class Function>
at::Tensor choose(bool fits, const Tensors& inputs, const Tuned& tuned, const Function& original) {
  const Passing passing;
  if (!fits) return original(inputs);
  Tensors tracked{tuned()};
  if (!tracked[0].requires_grad()) return tracked[0];
  std::ranges::copy_if(inputs, std::back_inserter(tracked), needs_gradient);
  const WithSecondDerivative::Call call{inputs, c10::make_intrusive<Original>(original)};
  return WithSecondDerivative::apply(at::TensorList(tracked), &call);
}

at::Tensor stock_conv2d(const at::Tensor& x, const at::Tensor& weight, const MaybeTensor& bias, at::IntArrayRef stride,
                        at::IntArrayRef padding, at::IntArrayRef dilation, int64_t groups) {
  const bool fits = x.dim() == 4 && weight.dim() == 4 && suits_kernels(x, {weight, bias}) &&
                    are_square({weight.sizes().slice(2), stride, padding, dilation}) &&
                    padding[0] < weight.size(2) * dilation[0];
  return choose(
      fits, {x, weight, or_undefined(bias)},
      [&] {
        return kernels::conv2d(x, weight, or_undefined(bias), {weight.size(2), stride[0], padding[0], dilation[0]},
                               groups);
      },
      [window = std::array{stride.vec(), padding.vec(), dilation.vec()}, groups](const Tensors& t) {
        return at::conv2d(t[0], t[1], t[2], window[0], window[1], window[2], groups);
      });
}

at::Tensor stock_conv2d_padding(const at::Tensor& x, const at::Tensor& weight, const MaybeTensor& bias,
                                at::IntArrayRef stride, std::string_view padding, at::IntArrayRef dilation,
                                int64_t groups) {
  if (padding == "valid") return stock_conv2d(x, weight, bias, stride, {0, 0}, dilation, groups);
  if (padding == "same" && weight.dim() == 4 && weight.size(2) % 2 == 1 && weight.size(3) % 2 == 1 &&
      stride.front() == 1 && stride.back() == 1)
    return stock_conv2d(x, weight, bias, stride,
                        {weight.size(2) / 2 * dilation.front(), weight.size(3) / 2 * dilation.back()}, dilation,
                        groups);
  const Passing passing;
  return at::conv2d(x, weight, bias, stride, padding, dilation, groups);
}

at::Tensor stock_linear(const at::Tensor& x, const at::Tensor& weight, const MaybeTensor& bias) {
  const bool fits = x.dim() > 0 && weight.dim() == 2 && suits_kernels(x, {weight, bias}) &&
                    (!are_given({bias}) || or_undefined(bias).sizes() == weight.sizes().slice(0, 1));
  return choose(
      fits, {x, weight, or_undefined(bias)}, [&] { return kernels::linear(x, weight, or_undefined(bias)); },
      [](const Tensors& t) { return at::linear(t[0], t[1], t[2]); });
}

/// Returns the matrix of which `transposed` is the transpose, or an undefined tensor. `torch::nn::Linear` passes that
/// to `addmm` or `matmul`.
at::Tensor weight_behind(const at::Tensor& transposed) {
  if (transposed.dim() != 2 || !transposed.is_view()) return {};
  const at::Tensor weight(transposed._base());
  const bool is_whole = weight.dim() == 2 && weight.is_contiguous() &&
                        weight.requires_grad() == transposed.requires_grad() && transposed.is_set_to(weight.t());
  return is_whole ? weight : at::Tensor();
}

at::Tensor stock_addmm(const at::Tensor& bias, const at::Tensor& x, const at::Tensor& matrix, const at::Scalar& beta,
                       const at::Scalar& alpha) {
  const Passing passing;
  const at::Tensor weight = suits_kernels(x, {matrix}) ? weight_behind(matrix) : at::Tensor();
  const bool is_linear = weight.defined() && x.dim() == 2 && bias.dim() == 1 && beta.equal(1) && alpha.equal(1);
  return is_linear ? stock_linear(x, weight, bias) : at::addmm(bias, x, matrix, beta, alpha);
}

at::Tensor stock_matmul(const at::Tensor& x, const at::Tensor& matrix) {
  const Passing passing;
  const at::Tensor weight = suits_kernels(x, {matrix}) ? weight_behind(matrix) : at::Tensor();
  return weight.defined() ? stock_linear(x, weight, {}) : at::matmul(x, matrix);
}

at::Tensor stock_batch_norm(const at::Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
                            const MaybeTensor& mean, const MaybeTensor& variance, bool training, double momentum,
                            double epsilon, bool cudnn) {
  const kernels::RunningStatistics running{or_undefined(mean), or_undefined(variance), momentum, epsilon};
  const bool fits = x.dim() == 4 && are_given({weight, bias, mean, variance}) &&
                    suits_kernels(x, {weight, bias, mean, variance}) && x.numel() > x.size(1) &&
                    running.mean.is_contiguous() && running.variance.is_contiguous();
  // After the tuned kernel, the original must not update the running statistics again.
  const kernels::RunningStatistics used = fits && training ? kernels::RunningStatistics() : running;
  return choose(
      fits, {x, or_undefined(weight), or_undefined(bias)},
      [&] { return kernels::batch_norm(x, running, training, {or_undefined(weight), or_undefined(bias)}); },
      [=](const Tensors& t) {
        return at::batch_norm(t[0], t[1], t[2], used.mean, used.variance, training, momentum, epsilon, cudnn);
      });
}

at::Tensor stock_group_norm(const at::Tensor& x, int64_t groups, const MaybeTensor& weight, const MaybeTensor& bias,
                            double epsilon, bool cudnn) {
  const bool fits =
      x.dim() == 4 && epsilon == kernels::kNormEpsilon && are_given({weight, bias}) && suits_kernels(x, {weight, bias});
  return choose(
      fits, {x, or_undefined(weight), or_undefined(bias)},
      [&] { return kernels::group_norm(x, groups, {or_undefined(weight), or_undefined(bias)}); },
      [=](const Tensors& t) { return at::group_norm(t[0], groups, t[1], t[2], epsilon, cudnn); });
}

at::Tensor stock_layer_norm(const at::Tensor& x, at::IntArrayRef shape, const MaybeTensor& weight,
                            const MaybeTensor& bias, double epsilon, bool cudnn) {
  const bool fits = shape.size() == 1 && x.dim() > 0 && are_given({weight, bias}) && suits_kernels(x, {weight, bias});
  return choose(
      fits, {x, or_undefined(weight), or_undefined(bias)},
      [&] {
        return kernels::layer_norm(x.reshape({-1, x.size(-1)}), {or_undefined(weight), or_undefined(bias)}, epsilon)
            .view(x.sizes());
      },
      [=, sizes = shape.vec()](const Tensors& t) { return at::layer_norm(t[0], sizes, t[1], t[2], epsilon, cudnn); });
}

at::Tensor stock_max_pool2d(const at::Tensor& x, at::IntArrayRef size, at::IntArrayRef stride, at::IntArrayRef padding,
                            at::IntArrayRef dilation, bool ceil) {
  const at::IntArrayRef step = stride.empty() ? size : stride;
  return choose(
      x.dim() == 4 && !ceil && suits_kernels(x) && are_square({size, step, padding, dilation}), {x},
      [&] { return kernels::max_pool2d(x, {size[0], step[0], padding[0], dilation[0]}); },
      [window = std::array{size.vec(), step.vec(), padding.vec(), dilation.vec()}, ceil](const Tensors& t) {
        return at::max_pool2d(t[0], window[0], window[1], window[2], window[3], ceil);
      });
}

template <kernels::Activation kKind, at::Tensor (*kOriginal)(const at::Tensor&)>
at::Tensor stock_activation(const at::Tensor& x) {
  return choose(
      suits_kernels(x), {x}, [&] { return kernels::activate(x, kKind); },
      [](const Tensors& t) { return kOriginal(t[0]); });
}

at::Tensor stock_gelu(const at::Tensor& x, std::string_view approximate) {
  const auto kind = approximate == "tanh" ? kernels::Activation::kGeluTanh : kernels::Activation::kGelu;
  return choose(
      suits_kernels(x) && (approximate == "none" || approximate == "tanh"), {x},
      [&] { return kernels::activate(x, kind); },
      [name = std::string(approximate)](const Tensors& t) { return at::gelu(t[0], name); });
}

at::Tensor stock_view(const at::Tensor& x, at::IntArrayRef shape) {
  const Passing passing;
  const bool fits = x.layout() != at::kStrided ||
                    at::detail::computeStride(x.sizes(), x.strides(), at::infer_size_dv(shape, x.numel()));
  if (fits) return x.view(shape);
  at::Tensor copy = x.reshape(shape);
  if (auto* copied = Scoped<StockKernels::CopiedViews*>::current())
    copied->insert(copied->end(), {{x, x._version()}, {copy, copy._version()}});
  return copy;
}

void register_stock_kernels() {
  static const std::array kLibraries = [] {
    torch::Library others(torch::Library::IMPL, "_", kStockKey, __FILE__, __LINE__);
    others.fallback(torch::CppFunction::makeFallthrough());
    torch::Library tuned(torch::Library::IMPL, "aten", kStockKey, __FILE__, __LINE__);
    tuned.impl("conv2d", stock_conv2d);
    tuned.impl("conv2d.padding", stock_conv2d_padding);
    tuned.impl("linear", stock_linear);
    tuned.impl("addmm", stock_addmm);
    tuned.impl("matmul", stock_matmul);
    tuned.impl("batch_norm", stock_batch_norm);
    tuned.impl("group_norm", stock_group_norm);
    tuned.impl("layer_norm", stock_layer_norm);
    tuned.impl("max_pool2d", stock_max_pool2d);
    tuned.impl("silu", stock_activation<kernels::Activation::kSilu, at::silu>);
    tuned.impl("hardswish", stock_activation<kernels::Activation::kHardSwish, at::hardswish>);
    tuned.impl("gelu", stock_gelu);
    tuned.impl("view", stock_view);
    return std::array{std::move(others), std::move(tuned)};
  }();
}

}  // namespace

StockKernels::StockKernels() {
  register_stock_kernels();
  c10::impl::tls_set_dispatch_key_included(kStockKey, true);
  c10::impl::tls_set_dispatch_key_excluded(kStockKey, false);
}

bool StockKernels::has_missed_a_change() const {
  return std::ranges::any_of(copied_, [](const auto& side) { return side.first._version() != side.second; });
}

}  // namespace stoker::nn
