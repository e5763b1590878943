#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace stoker::kernels::simd {

/// A pointer to float32 or bfloat16 numbers. Kernels compute in float32 in both cases. The kernels that take this type
/// are memory-bound, so a branch at each load costs less than compiling them twice would.
class Numbers {
 public:
  Numbers() = default;
  Numbers(const void* data, bool is_bf16) : bytes_(static_cast<char*>(const_cast<void*>(data))), is_bf16_(is_bf16) {}
  Numbers(const float* data) : Numbers(data, false) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return bytes_ != nullptr; }
  bool is_bf16() const { return is_bf16_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(bytes_);
  }

  Numbers operator+(int64_t count) const { return {bytes_ + size_of(count), is_bf16_}; }
  float operator[](int64_t i) const {
    return is_bf16_ ? std::bit_cast<float>(uint32_t{as<uint16_t>()[i]} << 16) : as<float>()[i];
  }
  void clear(int64_t count) const { std::memset(bytes_, 0, static_cast<size_t>(size_of(count))); }

 private:
  int64_t size_of(int64_t count) const { return count * (is_bf16_ ? 2 : 4); }

  char* bytes_ = nullptr;
  bool is_bf16_ = false;
};

}  // namespace stoker::kernels::simd
