#pragma once

#include <array>
#include <cstdint>

#include "stoker/config/codec.h"

namespace stoker {

/// An RGB colour with values from 0 to 255. The default is mid-grey, on which both black and white drawings show.
struct Colour {
  std::array<uint8_t, 3> rgb{128, 128, 128};
};

template <>
struct Codec<Colour> {
  static std::string expected() { return "white, black, grey, \"#rrggbb\", or [red, green, blue] from 0 to 255"; }
  static void read(const Source& source, const Registry& registry, Colour& target);
  static Value write(const Colour& colour, Selection selection);
};

}  // namespace stoker
