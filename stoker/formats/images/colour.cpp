#include "stoker/formats/images/colour.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "stoker/base/text.h"

namespace stoker {

void Codec<Colour>::read(const Source& source, const Registry& /*registry*/, Colour& target) {
  static const std::map<std::string, std::string> kNames{
      {"white", "#ffffff"}, {"black", "#000000"}, {"grey", "#808080"}, {"gray", "#808080"}};
  const Value& value = source.value;
  std::string text = lowercase(value.text);
  if (kNames.contains(text)) text = kNames.at(text);
  const bool is_hexadecimal =
      text.size() == 7 && text[0] == '#' && text.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
  for (size_t i = 0; i < 3; ++i) {
    const double level = is_hexadecimal
                             ? std::stoi(text.substr(1 + 2 * i, 2), nullptr, 16)
                             : parse_number(value.items.size() == 3 ? value.items[i].text : text).value_or(-1);
    if (level < 0 || level > 255 || level != std::floor(level)) detail::fail_expected(source, expected());
    target.rgb.at(i) = static_cast<uint8_t>(level);
  }
}

Value Codec<Colour>::write(const Colour& colour, Selection selection) {
  return Codec<std::vector<int64_t>>::write({colour.rgb.begin(), colour.rgb.end()}, selection);
}

}  // namespace stoker
