#include "stoker/config/duration.h"

#include <array>
#include <cmath>

#include "stoker/base/text.h"

namespace stoker {
namespace {

constexpr std::array<std::string_view, 7> kDurationUnitNames{"step",   "sample", "token", "epoch",
                                                             "second", "minute", "hour"};
constexpr double kLargestAmount = 1e15;

}  // namespace

std::optional<Duration> Duration::parse(std::string_view text) {
  std::string singular = lowercase(trim(text));
  if (singular.ends_with('s')) singular.pop_back();
  for (size_t i = 0; i < kDurationUnitNames.size(); ++i) {
    if (!singular.ends_with(kDurationUnitNames[i])) continue;
    singular.resize(singular.size() - kDurationUnitNames[i].size());
    const std::optional<double> amount = parse_number(trim(singular));
    const auto unit = static_cast<Unit>(i);
    if (!amount || *amount < 0 || *amount > kLargestAmount) return std::nullopt;
    if (unit < Unit::kEpochs && *amount != std::trunc(*amount)) return std::nullopt;
    return Duration{*amount, unit};
  }
  return std::nullopt;
}

std::string Duration::str() const {
  return fmt::format("{} {}{}", amount, kDurationUnitNames[static_cast<size_t>(unit)], amount == 1 ? "" : "s");
}

double Duration::share(const Position& position) const {
  if (amount == 0) return 1;
  const std::array done{static_cast<double>(position.steps),
                        static_cast<double>(position.samples),
                        position.tokens,
                        position.epochs,
                        position.seconds,
                        position.seconds / 60,
                        position.seconds / 3600};
  // The factor makes up for rounding, without which 0.3 epochs would be just short of three times 0.1 epochs.
  return done[static_cast<size_t>(unit)] / amount * (1 + 1e-15);
}

bool Duration::crosses_multiple(const Position& from, const Position& to) const {
  return std::floor(share(to)) > std::floor(share(from));
}

void Codec<Duration>::read(const Source& source, const Registry& /*registry*/, Duration& target) {
  const std::optional<Duration> duration = Duration::parse(source.value.text);
  if (!duration) detail::fail_expected(source, "a duration such as 10 epochs, 500 steps, 20000 samples or 30 minutes");
  target = *duration;
}

}  // namespace stoker
