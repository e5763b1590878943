#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/codec.h"
#include "stoker/base/json.h"
#include "stoker/formats/images/colour.h"

namespace stoker {

inline constexpr int64_t kMaxImageSide = 16384;

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
  int64_t area() const { return height * width; }
  std::string str() const;
};

/// `32` for a square, or `[height, width]`.
template <>
struct Codec<Size> {
  static std::string expected() { return "a side or [height, width]"; }
  static void read(const Source& source, const Registry& registry, Size& target);
  static Value write(const Size& size, Selection selection);
};

/// Row by row, with the channels of a pixel together.
struct Image {
  int64_t channels = 0;
  Size size;
  std::vector<float> values;

  /// Keeps the memory, and leaves the values undefined.
  void reshape(int64_t new_channels, Size new_size);
  float* pixel(int64_t row, int64_t column) { return values.data() + (row * size.width + column) * channels; }
  const float* pixel(int64_t row, int64_t column) const {
    return values.data() + (row * size.width + column) * channels;
  }
};

inline uint8_t to_byte(float value) { return static_cast<uint8_t>(std::lrint(255 * std::clamp(value, 0.0F, 1.0F))); }

/// What models and tasks need to know of a set of labelled images, once it is transformed.
struct ImageSchema {
  int64_t channels = 0;
  Size train_size;
  Size eval_size;
  std::vector<std::string> classes;
  std::vector<int64_t> class_counts;            ///< In the training split.
  Size source_size;                             ///< Of a usual image, before any transform.
  std::optional<Colour> background = Colour();  ///< See `ImageFile`. It is empty for a run that began in format 1.

  Json json() const;
  static bool is_kind_of(const Json& schema) { return schema.contains("kind") && schema["kind"] == "images"; }
  /// Throws an `OptionError` if the data is of another kind.
  static ImageSchema from(const Json& schema);
};

}  // namespace stoker
