#include "stoker/nn/transformer/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "stoker/kernels/checks.h"
#include "stoker/runtime/tensors.h"

namespace stoker::nn {
namespace {

/// Returns how far a pair of features is slowed down: from 0, not at all, to 1, by the whole `factor`.
double stretched_share(const RotaryOptions& options, double pair, double size) {
  const double turns_at_first_pair = static_cast<double>(options.original_positions) / (2 * std::numbers::pi);
  if (options.scaling == RotaryScaling::kLlama3) {
    const double turns = turns_at_first_pair * std::pow(options.theta, -2 * pair / size);
    return std::clamp((options.high_freq_factor - turns) / (options.high_freq_factor - options.low_freq_factor), 0.0,
                      1.0);
  }
  if (options.scaling == RotaryScaling::kYarn) {  // Peng et al. (2023), section 3.2.
    const auto pair_with = [&](double turns) {
      return size * std::log(turns_at_first_pair / turns) / (2 * std::log(options.theta));
    };
    const double low = std::max(std::floor(pair_with(options.beta_fast)), 0.0);
    const double high = std::min(std::ceil(pair_with(options.beta_slow)), size - 1);
    return std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
  }
  return options.scaling == RotaryScaling::kLinear ? 1 : 0;
}

}  // namespace

void RotaryOptions::describe(Fields& fields) {
  fields.add("theta", theta, "The base of the rotary embedding's wavelengths").above(1);
  fields.add("scaling", scaling, "How the wavelengths are stretched for long texts");
  fields.add("factor", factor, "The factor by which scaling stretches the longest wavelengths").at_least(1);
  fields.add("original_positions", original_positions, "For llama3 and yarn, the text length before scaling")
      .at_least(1);
  fields
      .add("low_freq_factor", low_freq_factor, "For llama3, a wave with fewer turns in that length is fully stretched")
      .above(0);
  fields.add("high_freq_factor", high_freq_factor, "For llama3, a wave with more turns in that length is not stretched")
      .above(0);
  fields.add("beta_fast", beta_fast, "For yarn, a wave with more turns in that length is not stretched").above(0);
  fields.add("beta_slow", beta_slow, "For yarn, a wave with fewer turns in that length is fully stretched").above(0);
  fields
      .add("attention_factor", attention_factor,
           "For yarn, the factor on queries and keys. auto is 1 + ln(factor) / 10")
      .or_word("auto")
      .above(0);
}

void RotaryOptions::complete() const {
  if (high_freq_factor <= low_freq_factor)
    throw OptionError("high_freq_factor", "must be above low_freq_factor, {}; got {}", low_freq_factor,
                      high_freq_factor);
}

RotaryAngles::RotaryAngles(const RotaryOptions& options, int64_t head_size, const at::Tensor& positions) {
  std::vector<double> frequencies;
  const auto size = static_cast<double>(head_size);
  for (int64_t i = 0; i < head_size / 2; ++i) {
    const auto pair = static_cast<double>(i);
    frequencies.push_back(std::pow(options.theta, -2 * pair / size) *
                          std::lerp(1.0, 1 / options.factor, stretched_share(options, pair, size)));
  }
  const at::Tensor angles = positions.unsqueeze(1) * at::tensor(frequencies, at::kDouble);
  table_ = at::cat({angles.cos(), angles.sin()}, 1);
  if (options.scaling == RotaryScaling::kYarn)
    table_.mul_(options.attention_factor.value_or(1 + std::log(options.factor) / 10));
}

const at::Tensor& RotaryAngles::next_to(const at::Tensor& x) {
  return table_ = move_to(table_, kernels::parameters_for(x));
}

}  // namespace stoker::nn
