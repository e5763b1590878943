#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <dnnl.hpp>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

/// Runs oneDNN's primitives on LibTorch's float32 and bfloat16 tensors.
namespace stoker::kernels::cpu::onednn {

using Layout = dnnl::memory::desc;

/// The maximum number of primitives in oneDNN's cache, and in the cache of each call site of `cached`. A step uses a
/// few dozen shapes, but text brings new shapes at most steps, so an unbounded cache would keep growing.
inline constexpr int kMostCached = 256;

const dnnl::engine& engine();

/// Returns the tensor's type, or float32 if this CPU has no instructions to multiply that type.
at::ScalarType multipliable_type(const at::Tensor& tensor);
/// Returns the tensor cast to its `multipliable_type`.
inline at::Tensor multipliable(const at::Tensor& tensor) { return tensor.to(multipliable_type(tensor)); }

dnnl::memory::data_type type_of(const at::Tensor& tensor);

/// Returns the layout with the tensor's type, shape and strides, or an empty layout for an undefined tensor.
Layout layout_of(const at::Tensor& tensor);

/// Returns the attributes for a deterministic primitive. With `accumulate`, the primitive adds to its destination.
dnnl::primitive_attr attributes(bool accumulate = false);

/// A compiled oneDNN primitive. Copies of this object share the compiled code.
class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc_base& description);

  /// Returns the layout that the primitive chose for one of its `DNNL_ARG_` arguments.
  Layout layout(int argument) const;
  /// Runs the primitive, and ignores arguments that are undefined. In a dry run on meta tensors, it only allocates its
  /// scratch memory.
  void run(std::initializer_list<std::pair<int, const at::Tensor&>> arguments) const;

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

/// Returns an uninitialised byte buffer that can hold a tensor in one of oneDNN's own layouts.
at::Tensor buffer_for(const Layout& layout, at::Device device);

/// Returns a primitive that copies a tensor from one layout to another, or with `accumulate`, adds it.
Primitive reorder(const Layout& from, const Layout& to, bool accumulate = false);

/// Returns a key for `cached`, from everything that a primitive depends on: the types, sizes and strides of its
/// tensors, and its other settings.
std::vector<int64_t> key_of(std::initializer_list<std::reference_wrapper<const at::Tensor>> tensors,
                            std::initializer_list<int64_t> settings);

/// Returns `make()`, memoised by `key` for each call site and thread. Choosing a primitive takes longer than running a
/// small one, and oneDNN's own cache saves only the compilation.
template <class Make>
auto cached(std::vector<int64_t> key, const Make& make) {
  thread_local std::map<std::vector<int64_t>, decltype(make())> cache;
  key.push_back(at::get_num_threads());
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  if (cache.size() == kMostCached) cache.clear();
  return cache.emplace(std::move(key), make()).first->second;
}

/// Computes `out = a · b + bias`, or with `accumulate`, `out += a · b`. The shapes are `a` [M, K], `b` [K, N], `bias`
/// [N] and `out` [M, N]. Each matrix must have stride 1 along one axis.
void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias, bool accumulate);

}  // namespace stoker::kernels::cpu::onednn
