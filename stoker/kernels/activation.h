#pragma once

#include <cstdint>

namespace stoker::kernels {

/// An activation function that a kernel can apply to its output. `kGelu` is the exact GELU, with `erf`, and
/// `kGeluTanh` is GPT-2's approximation. `kRelu6` clamps to [0, 6].
enum class Activation : uint8_t { kNone, kRelu, kGelu, kGeluTanh, kRelu6, kSilu, kHardSwish };

}  // namespace stoker::kernels
