#pragma once

#include "stoker/kernels/gpu/cuda/intrinsics.h"

namespace stoker::kernels::gpu::cuda {

inline Half::Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }

inline Half::operator float() const {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline BFloat16::BFloat16(float value) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  const uint32_t wide = __float_as_uint(value);
  bits = isnan(value) ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
#endif
}

inline BFloat16::operator float() const { return __uint_as_float(uint32_t{bits} << 16); }

inline Axis x_axis() { return {int(threadIdx.x), int(blockDim.x), int(blockIdx.x), int(gridDim.x)}; }
inline Axis y_axis() { return {int(threadIdx.y), int(blockDim.y), int(blockIdx.y), int(gridDim.y)}; }

template <class T>
T* global_memory(Buffer buffer) {
  __builtin_assume(__isGlobal(buffer.address));
  return static_cast<T*>(buffer.address);
}

template <class T, int kCount>
T* shared_memory() {
  __shared__ T memory[kCount];
  return memory;
}

inline void synchronize_block() { __syncthreads(); }

template <class T>
T shuffle_xor(T value, int lanes) {
  return __shfl_xor_sync(0xffffffff, value, lanes);
}

}  // namespace stoker::kernels::gpu::cuda
