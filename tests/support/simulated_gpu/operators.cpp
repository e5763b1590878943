// Runs the simulated GPU's operators on the CPU's kernels, after checking and counting them as CUDA would.
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>

#include <cstring>

#include "tests/support/simulated_gpu/internal.h"

namespace stoker::test::simulated_gpu {
namespace {

constexpr c10::DispatchKeySet kCpuKernel(c10::DispatchKey::CPU);

bool is_on_device(const at::Tensor& tensor) { return tensor.defined() && tensor.device().type() == kType; }

bool is_among(const std::string& name, std::initializer_list<const char*> names) {
  return std::ranges::count(names, name) > 0;
}

/// Returns a copy of `value`, with `change` applied to each tensor in it.
c10::IValue map_tensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  const c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, map_tensors(list.get(i), change));
  return list;
}

/// One call of an operator that has a kernel of its own on CUDA.
class Call {
 public:
  Call(const c10::OperatorHandle& op, std::vector<c10::IValue> arguments)
      : op_(op), name_(op.schema().name().substr(std::strlen("aten::"))), arguments_(std::move(arguments)) {}

  torch::jit::Stack run() {
    torch::jit::Stack stack;
    for (size_t i = 0; i < arguments_.size(); ++i) stack.push_back(to_host(i));
    check_norm_types();
    note([&](Counts& counts) {
      counts.calls += launches();
      counts.calls_by_name[name_] += launches();
      counts.synchronizations += synchronizes() ? 1 : 0;
    });

    const c10::OptionalDeviceGuard on_device(device_);
    const std::optional<at::ScalarType> half = widen_layer_norm(stack);
    op_.redispatchBoxed(kCpuKernel, &stack);
    for (const auto& [output, computed] : resized_) host_view(output.resize_(computed.sizes())).copy_(computed);
    for (size_t i = 0; i < stack.size(); ++i) {
      const bool is_statistic = name_ == "native_layer_norm" && i > 0;
      const c10::IValue* written = written_argument(i);
      stack[i] = written != nullptr ? *written : map_tensors(stack[i], [&](const at::Tensor& result) {
        return device_copy(half && !is_statistic ? result.to(*half) : result);
      });
    }
    return stack;
  }

 private:
  c10::IValue to_host(size_t index) {
    const c10::Argument& declared = op_.schema().arguments()[index];
    const bool is_written = declared.alias_info() != nullptr && declared.alias_info()->isWrite();
    if (arguments_[index].isDevice()) return at::Device(at::kCPU);
    return map_tensors(arguments_[index], [&](const at::Tensor& tensor) {
      if (!is_on_device(tensor)) {
        check_host_argument(declared.name(), tensor, is_written);
        return tensor;
      }
      TORCH_CHECK(device_.value_or(tensor.device()) == tensor.device(), name_, " got tensors on two GPUs");
      device_ = tensor.device();
      if (!declared.is_out() || tensor.numel() > 0) return host_view(tensor);
      return resized_.emplace_back(tensor, at::empty(tensor.sizes(), tensor.dtype())).second;
    });
  }

  /// CUDA takes a scalar from the host in elementwise operators, and copies indices from there.
  void check_host_argument(const std::string& argument, const at::Tensor& tensor, bool is_written) const {
    if (argument == "indices" && is_among(name_, {"index", "_index_put_impl_"})) {
      note([](Counts& counts) { ++counts.pageable_uploads; });
      return;
    }
    const bool takes_scalars = op_.hasTag(at::Tag::pointwise) ||
                               is_among(name_, {"fill_", "masked_fill_", "index_fill_", "_index_put_impl_", "where"});
    TORCH_CHECK(takes_scalars && tensor.dim() == 0 && !is_written,
                "Expected all tensors to be on the same device, but the argument ", argument, " of ", name_, " is on ",
                tensor.device());
  }

  /// Unlike the CPU's, CUDA's layer norm and group norm want their gain in the type of their input.
  void check_norm_types() const {
    if (!name_.starts_with("native_layer_norm") && !name_.starts_with("native_group_norm")) return;
    const c10::IValue& gain = arguments_[static_cast<size_t>(op_.schema().argumentIndexWithName("weight").value_or(0))];
    TORCH_CHECK(
        !gain.isTensor() || !gain.toTensor().defined() || gain.toTensor().dtype() == arguments_[0].toTensor().dtype(),
        name_, " needs its weight in the type of its input");
  }

  /// CUDA's layer norm keeps its statistics in float32, so a half-precision call runs in that. Returns the call's type.
  std::optional<at::ScalarType> widen_layer_norm(torch::jit::Stack& stack) const {
    if (!name_.starts_with("native_layer_norm")) return std::nullopt;
    const at::ScalarType type = stack[0].toTensor().scalar_type();
    if (!at::isReducedFloatingType(type)) return std::nullopt;
    for (c10::IValue& value : stack) value = map_tensors(value, [](const at::Tensor& x) { return x.to(at::kFloat); });
    return type;
  }

  /// Whether the host needs values from the device, for the result or for its shape.
  bool synchronizes() const {
    if (name_ == "repeat_interleave") return arguments_.back().isNone();
    bool has_mask = false;
    if (is_among(name_, {"index", "_index_put_impl_"})) {
      map_tensors(arguments_[1], [&](const at::Tensor& index) {
        has_mask |= index.scalar_type() == at::kBool;
        return index;
      });
      return has_mask;
    }
    return op_.hasTag(at::Tag::dynamic_output_shape) || op_.hasTag(at::Tag::data_dependent_output);
  }

  /// A multi-tensor operator is one launch only if its lists have one type, and the same shapes at each position.
  int64_t launches() const {
    if (!name_.starts_with("_foreach_")) return 1;
    const std::vector<at::Tensor> first = arguments_[0].toTensorVector();
    for (const c10::IValue& argument : arguments_) {
      if (!argument.isTensorList()) continue;
      for (size_t i = 0; const at::Tensor& tensor : argument.toTensorVector()) {
        const at::Tensor& like = first[i++];
        if (tensor.dtype() != first[0].dtype() || tensor.sizes() != like.sizes() ||
            tensor.strides() != like.strides() || !tensor.is_non_overlapping_and_dense())
          return std::ssize(first);
      }
    }
    return 1;
  }

  /// Returns the argument that an in-place or `out` operator returns as this result, or null.
  const c10::IValue* written_argument(size_t result) const {
    const c10::AliasInfo* alias = op_.schema().returns()[result].alias_info();
    for (size_t i = 0; alias != nullptr && i < arguments_.size(); ++i) {
      const c10::AliasInfo* other = op_.schema().arguments()[i].alias_info();
      if (other != nullptr && *other == *alias) return &arguments_[i];
    }
    return nullptr;
  }

  const c10::OperatorHandle& op_;
  std::string name_;
  std::vector<c10::IValue> arguments_;
  std::optional<at::Device> device_;
  std::vector<std::pair<at::Tensor, at::Tensor>> resized_;
};

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const torch::jit::Stack results = Call(op, torch::jit::pop(*stack, op.schema().arguments().size())).run();
  stack->insert(stack->end(), results.begin(), results.end());
}

/// Runs an operator that only changes a tensor's shape or storage, for which the CPU's kernel serves any device.
void change_metadata(const c10::OperatorHandle& op, torch::jit::Stack* stack) { op.redispatchBoxed(kCpuKernel, stack); }

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool non_blocking) {
  const bool is_upload = !is_on_device(source);
  const bool is_download = !is_on_device(target);
  // A copy between devices that changes the type or the order of the elements goes through a temporary on the host.
  const bool is_direct = source.dtype() == target.dtype() && source.is_non_overlapping_and_dense();
  const bool is_pinned = is_direct && ((is_upload && source.is_pinned()) || (is_download && target.is_pinned()));
  if (target.numel() > 0) {
    note([&](Counts& counts) {
      if (is_upload) ++(is_pinned ? counts.pinned_uploads : counts.pageable_uploads);
      if ((is_upload && !non_blocking) || (is_download && !(is_pinned && non_blocking))) ++counts.synchronizations;
      if (is_upload || is_download) return;
      ++counts.calls;
      ++counts.calls_by_name["copy_"];
    });
  }
  (is_download ? target : host_view(target)).copy_(is_upload ? source : host_view(source));
  return target;
}

/// The CPU has no kernel for a product whose result is wider than its factors.
at::Tensor widening_product(const at::Tensor& a, const at::Tensor& b, at::ScalarType type) {
  TORCH_CHECK(a.device() == b.device() && a.dtype() == b.dtype() && type == at::kFloat,
              "mm needs factors of one device and type, and can widen them only to float32");
  note([](Counts& counts) {
    ++counts.calls;
    ++counts.calls_by_name["mm"];
  });
  return device_copy(at::mm(host_view(a).to(type), host_view(b).to(type)));
}

void register_memory_operators(torch::Library& library) {
  static constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);
  using Type = std::optional<at::ScalarType>;
  using Layout = std::optional<at::Layout>;
  using Device = std::optional<at::Device>;
  library.impl(
      "empty.memory_format", +[](at::IntArrayRef shape, Type type, Layout /*layout*/, Device device,
                                 std::optional<bool> /*pin*/, std::optional<at::MemoryFormat> format) {
        const c10::OptionalDeviceGuard on_device(device);
        return at::Tensor(
            at::detail::empty_generic(shape, device_allocator(), kKeys, c10::dtype_or_default(type), format));
      });
  library.impl(
      "empty_strided", +[](at::IntArrayRef shape, at::IntArrayRef strides, Type type, Layout /*layout*/, Device device,
                           std::optional<bool> /*pin*/) {
        const c10::OptionalDeviceGuard on_device(device);
        return at::Tensor(
            at::detail::empty_strided_generic(shape, strides, device_allocator(), kKeys, c10::dtype_or_default(type)));
      });
  library.impl("_copy_from", copy_from);
  library.impl("record_stream", +[](at::Tensor& /*tensor*/, at::Stream /*stream*/) {});
  // This lets `set_data` move a parameter to the device.
  library.impl(
      "_has_compatible_shallow_copy_type", +[](const at::Tensor& /*a*/, const at::Tensor& /*b*/) { return true; });
}

}  // namespace

void register_operators() {
  static torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  register_memory_operators(library);
  library.impl("mm.dtype", widening_product);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& full_name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(full_name);
    if (!op || !full_name.name.starts_with("aten::") || op->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1))
      continue;
    const std::string name = full_name.name.substr(std::strlen("aten::"));
    const bool has_kernel = op->hasKernelForDispatchKey(c10::DispatchKey::CPU) || name.starts_with("_foreach_") ||
                            is_among(name, {"convolution", "convolution_backward"});
    if (!has_kernel || name == "_fused_sdp_choice") continue;
    const bool is_metadata = is_among(name, {"as_strided", "view", "_reshape_alias", "unfold", "set_", "resize_"});
    library.impl(c10::toString(full_name).c_str(), is_metadata
                                                       ? torch::CppFunction::makeFromBoxedFunction<change_metadata>()
                                                       : torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
  }
}

}  // namespace stoker::test::simulated_gpu
