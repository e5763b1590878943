#include "stoker/kernels/cpu/onednn.h"

#include <unordered_map>

#include "stoker/kernels/policy.h"

namespace stoker::kernels::cpu::onednn {

const dnnl::engine& engine() {
  static const dnnl::engine cpu = [] {
    dnnl::set_primitive_cache_capacity(kMostCached);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return cpu;
}

at::ScalarType multipliable_type(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kBFloat16 && has_bf16_instructions() ? at::kBFloat16 : at::kFloat;
}

dnnl::memory::data_type type_of(const at::Tensor& tensor) {
  return tensor.element_size() == 2 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

Layout layout_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.sizes().vec(), type_of(tensor), tensor.strides().vec()};
}

dnnl::primitive_attr attributes(bool accumulate) {
  dnnl::primitive_attr attributes;
  // With this, Stoker's allocator provides the scratch memory and counts it.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  if (accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  return attributes;
}

Primitive::Primitive(const dnnl::primitive_desc_base& description)
    : description_(description), primitive_(description.get()) {}

Layout Primitive::layout(int argument) const { return description_.query_md(dnnl::query::exec_arg_md, argument); }

void Primitive::run(std::initializer_list<std::pair<int, const at::Tensor&>> arguments) const {
  thread_local const dnnl::stream stream(engine());
  std::unordered_map<int, dnnl::memory> memories;
  const auto bind = [&](int argument, const at::Tensor& tensor) {
    if (tensor.defined()) memories.try_emplace(argument, layout(argument), engine(), tensor.data_ptr());
  };
  const at::Tensor scratchpad = buffer_for(description_.scratchpad_desc(), arguments.begin()->second.device());
  if (scratchpad.is_meta()) return;
  bind(DNNL_ARG_SCRATCHPAD, scratchpad);
  for (const auto& [argument, tensor] : arguments) bind(argument, tensor);
  primitive_.execute(stream, memories);
}

at::Tensor buffer_for(const Layout& layout, at::Device device) {
  return at::empty({static_cast<int64_t>(layout.get_size())}, at::dtype(at::kByte).device(device));
}

Primitive reorder(const Layout& from, const Layout& to, bool accumulate) {
  return Primitive(dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes(accumulate)));
}

std::vector<int64_t> key_of(std::initializer_list<std::reference_wrapper<const at::Tensor>> tensors,
                            std::initializer_list<int64_t> settings) {
  std::vector<int64_t> key(settings);
  for (const at::Tensor& tensor : tensors) {
    key.push_back(tensor.defined() ? tensor.dim() : -1);
    if (!tensor.defined()) continue;
    key.push_back(tensor.element_size());
    key.insert(key.end(), tensor.sizes().begin(), tensor.sizes().end());
    key.insert(key.end(), tensor.strides().begin(), tensor.strides().end());
  }
  return key;
}

void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias, bool accumulate) {
  const Primitive product = cached(key_of({out, a, b, bias}, {accumulate ? 1 : 0}), [&] {
    const Layout bias_row = bias.defined() ? layout_of(bias.unsqueeze(0)) : Layout();
    return Primitive(dnnl::matmul::primitive_desc(engine(), layout_of(a), layout_of(b), bias_row, layout_of(out),
                                                  attributes(accumulate)));
  });
  product.run({{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, out}});
}

}  // namespace stoker::kernels::cpu::onednn
