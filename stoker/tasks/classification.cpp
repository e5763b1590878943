#include "stoker/tasks/classification.h"

#include <map>

#include "stoker/kernels/ops.h"

namespace stoker::classification {

at::Tensor per_sample(const at::Tensor& logits, const at::Tensor& labels) {
  const auto [probability, guess] = logits.softmax(1, at::kFloat).max(1);
  return at::stack({kernels::hard_labels(labels).to(at::kFloat), guess.to(at::kFloat), probability.nan_to_num()}, 1);
}

Json review(const at::Tensor& per_sample, const std::vector<std::string>& names, const Dataset& dataset) {
  constexpr size_t kMostMistakes = 24;
  const auto rows = per_sample.accessor<float, 2>();
  const auto label = [&](int64_t sample) { return static_cast<int64_t>(rows[sample][0]); };
  const auto guess = [&](int64_t sample) { return static_cast<int64_t>(rows[sample][1]); };

  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  std::vector<int64_t> wrong;
  for (int64_t sample = 0; sample < rows.size(0); ++sample) {
    if (label(sample) < 0) continue;
    ++counts[{label(sample), guess(sample)}];
    if (label(sample) != guess(sample)) wrong.push_back(sample);
  }
  std::ranges::stable_sort(wrong, std::greater(), [&](int64_t sample) { return rows[sample][2]; });
  wrong.resize(std::min(wrong.size(), kMostMistakes));

  Json result = {{"classes", names}, {"confusion", Json::array()}, {"mistakes", Json::array()}};
  for (const auto& [cell, count] : counts) result["confusion"].push_back({cell.first, cell.second, count});
  for (const int64_t sample : wrong) {
    result["mistakes"].push_back({{"sample", sample},
                                  {"label", label(sample)},
                                  {"guess", guess(sample)},
                                  {"probability", rows[sample][2]},
                                  {"preview", dataset.preview(sample)}});
  }
  return result;
}

Json figures(const Json& review) {
  const Json& names = review.at("classes");
  std::vector<double> hits(names.size());
  std::vector<double> guesses(names.size());
  std::vector<double> labels(names.size());
  for (const auto& [label, guess, count] :
       review.at("confusion").get<std::vector<std::tuple<size_t, size_t, double>>>()) {
    labels.at(label) += count;
    guesses.at(guess) += count;
    if (label == guess) hits[label] = count;
  }
  Json all = Json::array();
  for (size_t i = 0; i < names.size(); ++i) {
    all.push_back({{"name", names[i]},
                   {"samples", std::llround(labels[i])},
                   {"precision", hits[i] / std::max(1.0, guesses[i])},
                   {"recall", hits[i] / std::max(1.0, labels[i])},
                   {"f1", 2 * hits[i] / std::max(1.0, guesses[i] + labels[i])}});
  }
  return all;
}

std::vector<Json> predictions(const at::Tensor& logits, const std::vector<std::string>& names,
                              const PredictOptions& options) {
  if (options.beam || options.length_penalty)
    throw InputError("--beam and --length-penalty are for translation; a classifier has --top-k instead");
  const int64_t top_k = options.top_k;
  const auto [probabilities, guesses] = logits.cpu().softmax(1, at::kDouble).topk(std::min(top_k, logits.size(1)), 1);
  std::vector<Json> results;
  for (int64_t sample = 0; sample < guesses.size(0); ++sample) {
    Json top = Json::array();
    for (int64_t k = 0; k < guesses.size(1); ++k) {
      top.push_back({{"label", names.at(static_cast<size_t>(guesses[sample][k].item<int64_t>()))},
                     {"probability", probabilities[sample][k].item<double>()}});
    }
    results.push_back(top.front());
    if (top_k > 1) results.back()["top"] = top;
  }
  return results;
}

}  // namespace stoker::classification
