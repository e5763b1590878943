#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <dnnl.hpp>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

/// oneDNN's primitives on LibTorch's float32 and bfloat16 tensors.
namespace stoker::kernels::cpu::onednn {

using Layout = dnnl::memory::desc;

/// Primitives kept by oneDNN, and by each call of `cached`. A step has a few dozen shapes, but text brings new ones at
/// most steps, and memory would grow with them.
inline constexpr int kMostCached = 256;

const dnnl::engine& engine();

/// The tensor's own type, or float32 if this CPU cannot multiply that.
at::ScalarType multipliable_type(const at::Tensor& tensor);
inline at::Tensor multipliable(const at::Tensor& tensor) { return tensor.to(multipliable_type(tensor)); }

dnnl::memory::data_type type_of(const at::Tensor& tensor);

/// The tensor's own shape and strides; empty for an undefined one.
Layout layout_of(const at::Tensor& tensor);

/// With `accumulate`, the primitive adds to its destination.
dnnl::primitive_attr attributes(bool accumulate = false);

/// A compiled primitive. Copies share it.
class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc_base& description);

  /// The layout that the primitive chose for one of its `DNNL_ARG_` arguments.
  Layout layout(int argument) const;
  /// Undefined tensors are left out. In a rehearsal, it only takes its scratch memory.
  void run(std::initializer_list<std::pair<int, const at::Tensor&>> arguments) const;

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

/// Room for a tensor in one of oneDNN's own layouts.
at::Tensor buffer_for(const Layout& layout, at::Device device);

Primitive reorder(const Layout& from, const Layout& to, bool accumulate = false);

/// What a primitive depends on: the types, sizes and strides of its tensors, and its other settings.
std::vector<int64_t> key_of(std::initializer_list<std::reference_wrapper<const at::Tensor>> tensors,
                            std::initializer_list<int64_t> settings);

/// What `make` returned when this call site first saw `key`. Choosing a primitive takes longer than running a
/// small one, and oneDNN's own cache spares only the compilation.
template <class Make>
auto cached(std::vector<int64_t> key, const Make& make) {
  thread_local std::map<std::vector<int64_t>, decltype(make())> cache;
  key.push_back(at::get_num_threads());
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  if (cache.size() == kMostCached) cache.clear();
  return cache.emplace(std::move(key), make()).first->second;
}

/// `out = a · b + bias`, or with `accumulate`, `out += a · b`. Each matrix has a unit stride along one axis.
void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias, bool accumulate);

}  // namespace stoker::kernels::cpu::onednn
