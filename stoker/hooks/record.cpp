#include "stoker/hooks/record.h"

#include <algorithm>

namespace stoker {

Measurements& Measurements::operator+=(const Measurements& other) {
  totals += other.totals;
  seconds += other.seconds;
  times.add(other.times);
  readings += other.readings;
  peak_memory_bytes = std::max(peak_memory_bytes, other.peak_memory_bytes);
  held_memory_bytes = std::max(held_memory_bytes, other.held_memory_bytes);
  bucket_memory_bytes = std::max(bucket_memory_bytes, other.bucket_memory_bytes);
  const std::vector<int64_t>& peaks = other.rank_peak_memory_bytes;
  rank_peak_memory_bytes.resize(peaks.size());
  std::ranges::transform(rank_peak_memory_bytes, peaks, rank_peak_memory_bytes.begin(), std::ranges::max);
  sent_bytes += other.sent_bytes;
  return *this;
}

std::vector<Measurements> join_ranks(std::vector<Measurements> own, const Group& group) {
  if (group.size() == 1) return own;
  for (Measurements& measured : own) {
    measured.times.add(std::exchange(measured.times, {}), 1 / static_cast<double>(group.size()));
    measured.rank_peak_memory_bytes = {measured.peak_memory_bytes};
  }
  return group.reduce(own, [](Json& joined, const Json& next) {
    for (size_t i = 0; i < joined.size(); ++i) {
      Measurements sum = joined[i];
      const Measurements theirs = next.at(i);
      std::vector<int64_t> peaks = sum.rank_peak_memory_bytes;
      peaks.insert(peaks.end(), theirs.rank_peak_memory_bytes.begin(), theirs.rank_peak_memory_bytes.end());
      const double longest = std::max(sum.seconds, theirs.seconds);
      (sum += theirs).seconds = longest;
      sum.rank_peak_memory_bytes = std::move(peaks);
      joined[i] = sum;
    }
  });
}

double Record::samples_per_second() const { return static_cast<double>(measured.totals.samples) / measured.seconds; }

Json Record::text_rates() const {
  Json rates = Json::object();
  for (const std::string unit : {"tokens", "words"}) {
    if (metrics.contains(unit)) rates[unit + "_per_second"] = metrics[unit].get<double>() / measured.seconds;
  }
  // A language model's `tokens` are only those that are scored.
  if (metrics.contains("input_tokens"))
    rates["tokens_per_second"] = metrics["input_tokens"].get<double>() / measured.seconds;
  return rates;
}

Json Record::json() const {
  Json line = {{"split", is_evaluation() ? "eval" : "train"}};
  if (!is_evaluation()) line["scope"] = kind == Kind::kEpoch ? "epoch" : "step";
  line["step"] = step;
  line["epoch"] = epoch;
  line.update(metrics);
  line.update(state);
  line.update({{"elapsed", elapsed},
               {"samples", measured.totals.samples},
               {"seconds", measured.seconds},
               {"samples_per_second", samples_per_second()},
               {"peak_memory_bytes", measured.peak_memory_bytes}});
  line.update(text_rates());
  if (!is_evaluation()) line["held_memory_bytes"] = measured.held_memory_bytes;
  if (measured.bucket_memory_bytes > 0) line["bucket_memory_bytes"] = measured.bucket_memory_bytes;
  if (!measured.rank_peak_memory_bytes.empty()) line["rank_peak_memory_bytes"] = measured.rank_peak_memory_bytes;
  if (measured.sent_bytes > 0) line["sent_bytes"] = measured.sent_bytes;
  line.update(measured.readings.fields());
  const Json times = measured.times;
  for (const auto& [part, seconds] : times.items()) {
    if (!is_evaluation() || (part != "backward" && part != "optimizer")) line[part + "_seconds"] = seconds;
  }
  return line;
}

}  // namespace stoker
