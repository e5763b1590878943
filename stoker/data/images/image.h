#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/config/codec.h"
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

/// In a recipe, a size is written as `32` for a square, or as `[height, width]`.
template <>
struct Codec<Size> {
  static std::string expected() { return "a side or [height, width]"; }
  static void read(const Source& source, const Registry& registry, Size& target);
  static Value write(const Size& size, Selection selection);
};

/// An image whose values are laid out as [height, width, channels].
struct Image {
  int64_t channels = 0;
  Size size;
  std::vector<float> values;

  /// Changes the shape and reuses the memory. The values are undefined afterwards.
  void reshape(int64_t new_channels, Size new_size);
  float* pixel(int64_t row, int64_t column) { return values.data() + (row * size.width + column) * channels; }
  const float* pixel(int64_t row, int64_t column) const {
    return values.data() + (row * size.width + column) * channels;
  }
};

/// Converts a value from 0 to 1 into a byte from 0 to 255, with clamping and rounding.
inline uint8_t to_byte(float value) { return static_cast<uint8_t>(std::lrint(255 * std::clamp(value, 0.0F, 1.0F))); }

/// What models and tasks need to know about a set of labelled images after its transforms.
struct ImageSchema {
  int64_t channels = 0;
  Size train_size;
  Size eval_size;
  std::vector<std::string> classes;
  std::vector<int64_t> class_counts;  ///< The samples of each class in the training split.
  Size source_size;                   ///< The size of a typical image before any transform.
  /// The colour under transparent pixels; see `ImageFile`. It is empty for a run that began in format 1.
  std::optional<Colour> background = Colour();

  Json json() const;
  static bool is_kind_of(const Json& schema) { return schema.contains("kind") && schema["kind"] == "images"; }
  /// Parses a schema. Throws an `OptionError` if the data is not images.
  static ImageSchema from(const Json& schema);
};

}  // namespace stoker
