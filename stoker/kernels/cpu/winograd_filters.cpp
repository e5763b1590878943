#include "stoker/kernels/cpu/winograd_filters.h"

#include "stoker/kernels/cpu/memory.h"

namespace stoker::kernels::cpu {
namespace {

/// The transform back to pixels magnifies rounding errors, so int16 blocks are shorter here, which makes them finer.
constexpr int64_t kWinogradBlock = 128;

}  // namespace

WinogradFilters::WinogradFilters(const at::Tensor& weight, bool flipped, Arithmetic arithmetic)
    : int16_(arithmetic == Arithmetic::kInt16 ? &int16_kernels() : nullptr),
      weight_(weight),
      flipped_(flipped),
      inputs_(weight.size(flipped ? 0 : 1)),
      outputs_(weight.size(flipped ? 1 : 0)) {
  int16_ == nullptr ? pack_floats() : pack_integers();
}

void WinogradFilters::transform(Range inputs, Range outputs, simd::Points points, int64_t panel_stride) const {
  const auto row = [&](int64_t i) { return simd::Points{points.data + i * simd_.width, points.stride}; };
  if (flipped_) {
    for (int64_t i = 0; i < inputs.size(); ++i) {
      simd_.from_kernel(floats(weight_, (9 * (inputs.begin + i) + 8) * outputs_ + outputs.begin), -outputs_,
                        outputs.size(), row(i), panel_stride);
    }
    return;
  }
  // The output channels have a large stride in the weight, so each tap is transposed first, into one panel.
  thread_local Scratch taps;
  taps.reshape(9, inputs.size() * panels_.width + simd::kCacheLine);
  for (int64_t tap = 0; tap < 9; ++tap) {
    panels_.pack({floats(weight_, (9 * outputs.begin + tap) * inputs_ + inputs.begin), 1, 9 * inputs_}, inputs.size(),
                 outputs.size(), taps[tap]);
  }
  for (int64_t i = 0; i < inputs.size(); ++i)
    simd_.from_kernel(taps[0] + i * panels_.width, taps.columns(), outputs.size(), row(i), panel_stride);
}

void WinogradFilters::pack_floats() {
  packed_ = weight_.new_empty({simd::kPoints, ceil_div(outputs_, simd_.width) * float_panel_size() + simd::kCacheLine});
  const int64_t height = flipped_ ? 1 : panels_.width;
  const int64_t width = flipped_ ? outputs_ : panels_.width;
  const int64_t down = ceil_div(inputs_, height);
  compute(weight_.device(), down * ceil_div(outputs_, width), simd::kPoints * height * width, [&](int64_t piece) {
    const Range inputs = block_of(piece % down, height, inputs_);
    const Range outputs = block_of(piece / down, width, outputs_);
    float* corner = floats(packed_, outputs.begin / simd_.width * float_panel_size() + inputs.begin * simd_.width);
    transform(inputs, outputs, {corner, packed_.stride(0)}, float_panel_size());
  });
}

void WinogradFilters::pack_integers() {
  const int64_t blocks = ceil_div(inputs_, kWinogradBlock);
  const int64_t panels = ceil_div(outputs_, panels_.width);
  packed_ = weight_.new_empty({simd::kPoints, panels, ceil_div(inputs_, 2) * panels_.width}, at::kInt);
  scales_ = weight_.new_empty({simd::kPoints, blocks, panels * panels_.width});
  compute(weight_.device(), blocks * ceil_div(outputs_, simd_.width), kThreadPerCall, [&](int64_t piece) {
    const Range inputs = block_of(piece % blocks, kWinogradBlock, inputs_);
    const Range outputs = block_of(piece / blocks, simd_.width, outputs_);
    thread_local Scratch points;
    points.reshape(simd::kPoints, inputs.size() * simd_.width + simd::kCacheLine);
    transform(inputs, outputs, {points[0], points.columns()}, 0);
    for (int64_t point = 0; point < simd::kPoints; ++point) {
      int16_->quantize({points[point], simd_.width, 1}, inputs.size(), outputs.size(),
                       integers_from(point, inputs.begin, outputs.begin));
    }
  });
}

simd::Int16Panels WinogradFilters::integers_from(int64_t point, int64_t input, int64_t output) const {
  const int64_t width = panels_.width;
  return {packed_.data_ptr<int32_t>() + point * packed_.stride(0) + output / width * packed_.stride(1) +
              input / 2 * width + output % width,
          packed_.stride(1),
          floats(scales_, point * scales_.stride(0) + input / kWinogradBlock * scales_.stride(1) + output)};
}

void WinogradFilters::multiply(simd::Strided a, int64_t rows, int64_t point, simd::Result c,
                               simd::Upcoming next_a) const {
  const int64_t parts = int16_ != nullptr ? ceil_div(inputs_, kWinogradBlock) : ceil_div(outputs_, simd_.width);
  const int64_t part_bytes = stays_in_cache(4 * packed_.numel()) ? 0 : 4 * packed_.stride(0) / parts;
  const char* following = static_cast<char*>(packed_.data_ptr()) + (point + 1) % simd::kPoints * 4 * packed_.stride(0);
  for (int64_t part = 0; part < parts; ++part) {
    const simd::Lookahead next{next_a.share(part, parts), {following + part * part_bytes, 1, part_bytes}};
    if (int16_ != nullptr) {
      const Range inputs = block_of(part, kWinogradBlock, inputs_);
      int16_->multiply(a.from(0, inputs.begin), rows, inputs.size(), integers_from(point, inputs.begin, 0), outputs_,
                       part == 0 ? c : c.adding(), next);
    } else {
      simd_.multiply(a, rows, inputs_, floats(packed_, point * packed_.stride(0) + part * float_panel_size()),
                     simd_.width, outputs_ - part * simd_.width, c.from(0, part * simd_.width), next);
    }
  }
}

}  // namespace stoker::kernels::cpu
