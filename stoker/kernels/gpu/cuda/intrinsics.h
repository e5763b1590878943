#pragma once

#include <cstdint>

/// Stoker's own CUDA kernels. NVRTC compiles the headers in this folder when a kernel is first launched, so a build
/// needs no CUDA toolkit. They are plain C++ without the standard library, and the tests also compile them for the CPU.
///
/// A kernel is a struct of its arguments, with a member `run<T, N>()` that every thread calls. T is the type of the
/// activations, and N is the number of adjacent elements that a thread loads at once. A kernel must give its result for
/// any number of blocks and threads.
///
/// This header declares what the kernels need from the hardware. `intrinsics.cuh` defines it for CUDA.
namespace stoker::kernels::gpu::cuda {

inline constexpr int kThreadsInABlock = 256;
inline constexpr int kThreadsInAWarp = 32;

/// The address of a tensor's first element. It is null for an undefined tensor.
struct Buffer {
  void* address = nullptr;

  Buffer() = default;
  template <class Tensor>
  Buffer(const Tensor& tensor)  // NOLINT(google-explicit-constructor): a launch lists its tensors.
      : address(tensor.defined() ? tensor.data_ptr() : nullptr) {}

  explicit operator bool() const { return address != nullptr; }
};

struct Half {
  uint16_t bits;

  Half() = default;
  explicit Half(float value);
  explicit operator float() const;
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

/// A thread's place along one axis of the launch. The x axis runs along a matrix's rows, and the y axis down its
/// columns.
struct Axis {
  int thread;
  int threads;  ///< The number of threads in a block.
  int block;
  int blocks;
};

Axis x_axis();
Axis y_axis();

template <class T>
T* global_memory(Buffer buffer);

/// Returns an array that the threads of this block share.
template <class T, int kCount>
T* shared_memory();

/// Waits for all threads of this block.
void synchronize_block();

/// Returns the `value` of the thread in this warp whose number differs from this one's by the bits in `lanes`.
template <class T>
T shuffle_xor(T value, int lanes);

}  // namespace stoker::kernels::gpu::cuda
