#include "stoker/config/byte_size.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "stoker/base/text.h"

namespace stoker {
namespace {

struct ByteUnit {
  std::string_view name;
  int64_t bytes;
};

constexpr std::array<ByteUnit, 7> kByteUnits{{{"GB", 1'000'000'000},
                                              {"GiB", 1 << 30},
                                              {"MB", 1'000'000},
                                              {"MiB", 1 << 20},
                                              {"kB", 1000},
                                              {"KiB", 1 << 10},
                                              {"B", 1}}};

}  // namespace

void Codec<ByteSize>::read(const Source& source, const Registry& /*registry*/, ByteSize& target) {
  const std::string text = lowercase(trim(source.value.text));
  for (const auto& [name, bytes] : kByteUnits) {
    if (!text.ends_with(lowercase(name))) continue;
    const double size =
        parse_number(trim(text.substr(0, text.size() - name.size()))).value_or(0) * static_cast<double>(bytes);
    if (size < 1 || size > 1e15) break;
    target.bytes = std::llround(size);
    return;
  }
  detail::fail_expected(source, expected());
}

Value Codec<ByteSize>::write(const ByteSize& size, Selection /*selection*/) {
  const ByteUnit& unit =
      *std::ranges::find_if(kByteUnits, [&](const ByteUnit& each) { return size.bytes % each.bytes == 0; });
  return Value::scalar(fmt::format("{} {}", size.bytes / unit.bytes, unit.name));
}

}  // namespace stoker
