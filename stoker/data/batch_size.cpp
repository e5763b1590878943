#include "stoker/data/batch_size.h"

#include <cmath>

#include "stoker/base/text.h"

namespace stoker {

void Codec<BatchSize>::read(const Source& source, const Registry& /*registry*/, BatchSize& target) {
  const std::string text = lowercase(source.value.text);
  std::string_view amount = text;
  target.in_tokens = false;
  for (const std::string_view unit : {"token", "sentence", "sample"}) {
    const size_t at = text.find(unit);
    if (at == std::string::npos || !std::string_view("s").starts_with(text.substr(at + unit.size()))) continue;
    amount = amount.substr(0, at);
    target.in_tokens = unit == "token";
  }
  const double number = parse_number(trim(amount)).value_or(0.5);
  if (number != std::floor(number) || std::abs(number) > 1e15) detail::fail_expected(source, expected());
  target.count = static_cast<int64_t>(number);
}

}  // namespace stoker
