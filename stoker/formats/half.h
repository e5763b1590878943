#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

/// Conversions between float32 and the bits of the 16-bit types, for code without LibTorch. They round to the nearest
/// value, and to the even one of two that are equally near.
namespace stoker {

inline uint16_t to_bfloat16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

inline float from_bfloat16_bits(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t to_float16_bits(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7e00);
  if (size >= 65520) return static_cast<uint16_t>(sign | 0x7c00);
  // A subnormal number is a multiple of 2^-24.
  if (size < 0x1p-14F) return static_cast<uint16_t>(sign | static_cast<uint32_t>(std::nearbyint(size * 0x1p24F)));
  // The exponent's bias falls from 127 to 15, and the fraction loses 13 bits.
  const uint32_t bits = std::bit_cast<uint32_t>(size) - (112U << 23);
  return static_cast<uint16_t>(sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13);
}

inline float from_float16_bits(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t bias = magnitude >= 0x7c00 ? 224 : 112;  // The largest exponent stays the largest.
  const float size = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                       : std::bit_cast<float>((magnitude << 13) + (bias << 23));
  return (bits & 0x8000) != 0 ? -size : size;
}

}  // namespace stoker
