#pragma once

// What the kernels use of <cstdint> and <cmath>. NVRTC has no standard library, so it gets this file under both names.

using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;

namespace std {
using ::erf;
using ::exp;
using ::log;
using ::sqrt;
}  // namespace std
