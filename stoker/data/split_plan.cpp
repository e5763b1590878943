#include "stoker/data/split_plan.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/log.h"

namespace stoker {
namespace {

constexpr double kDefaultHoldout = 0.1;

std::vector<std::vector<int64_t>> group_by_class(const std::vector<int64_t>& indices, const Labels& labels) {
  std::vector<std::vector<int64_t>> members(labels.classes.size());
  for (const int64_t index : indices)
    members.at(static_cast<size_t>(labels.of_samples[static_cast<size_t>(index)])).push_back(index);
  return members;
}

bool has_labelled_test(const SplitPlan::Parts& parts) {
  try {
    if (parts.read_test) parts.read_test();
    return static_cast<bool>(parts.read_test);
  } catch (const Unlabelled& error) {
    log::info("the test data is not used: {}", error.what());
    return false;
  }
}

}  // namespace

Subset::Subset(std::vector<int64_t> indices)
    : indices_(std::make_shared<std::vector<int64_t>>(std::move(indices))), range_{0, std::ssize(*indices_)} {}

int64_t Subset::operator[](int64_t position) const {
  static const Random kOrder = Random(0).fork("holdout");
  if (indices_) return indices_->at(static_cast<size_t>(position));
  return scattered_over_ ? kOrder.permute(range_.begin + position, *scattered_over_) : range_.begin + position;
}

std::vector<int64_t> Subset::indices() const {
  std::vector<int64_t> all = Range{0, size()}.numbers();
  for (int64_t& index : all) index = (*this)[index];
  return all;
}

Subset Subset::first(int64_t count) const {
  Subset shorter = *this;
  shorter.range_.end = range_.begin + std::min(count, size());
  return shorter;
}

std::vector<int64_t> interleave_classes(const std::vector<int64_t>& indices, const Labels& labels) {
  std::vector<std::pair<double, int64_t>> placed;
  for (const std::vector<int64_t>& members : group_by_class(indices, labels)) {
    for (size_t i = 0; i < members.size(); ++i)
      placed.emplace_back((static_cast<double>(i) + 0.5) / static_cast<double>(members.size()), members[i]);
  }
  std::ranges::stable_sort(placed, {}, &std::pair<double, int64_t>::first);
  std::vector<int64_t> order;
  order.reserve(placed.size());
  for (const auto& [place, index] : placed) order.push_back(index);
  return order;
}

EvalSource eval_source_of(const Json& schema) {
  if (!schema.contains("evaluation")) return EvalSource::kValidation;
  const std::vector<std::string> names = names_of(EvalSource{});
  return static_cast<EvalSource>(std::ranges::find(names, schema["evaluation"].get<std::string>()) - names.begin());
}

double SplitPlan::usual_holdout(int64_t samples) {
  constexpr double kMaxHoldoutSamples = 10'000;
  const auto size = static_cast<double>(std::max<int64_t>(2, samples));
  return std::clamp(kDefaultHoldout, 1 / size, kMaxHoldoutSamples / size);
}

SplitPlan::SplitPlan(const SplitOptions& options, const DataSource::Context& context, int64_t train_size,
                     const Parts& parts)
    : limits_(options.limit),
      is_format_1_(began_in_format_1(context.saved)),
      train_size_(train_size),
      holdout_(options.holdout) {
  if (!holdout_ && context.saved.contains("holdout")) holdout_ = context.saved["holdout"].get<double>();
  if (context.skips_training) holdout_.reset();

  if (context.skips_training || (parts.has_validation && !options.holdout)) {
    source_ = EvalSource::kValidation;
  } else if (holdout_) {
    source_ = EvalSource::kHoldout;
  } else if (const bool must_hold_out = context.needs_validation && context.saved.is_null();
             !must_hold_out && has_labelled_test(parts)) {
    source_ = EvalSource::kTest;
  } else if (must_hold_out || parts.always_evaluates) {
    source_ = EvalSource::kHoldout;
    holdout_ = parts.always_evaluates ? kDefaultHoldout : usual_holdout(train_size);
  }
}

std::pair<Subset, Subset> SplitPlan::divide(const Labels& labels) const {
  const Range all{0, train_size_};
  if (!holdout_) return {Subset(all), Subset()};
  const auto share_of = [&](int64_t size) -> int64_t { return std::llround(*holdout_ * static_cast<double>(size)); };
  if (labels.classes.empty()) {
    const int64_t held = share_of(train_size_);
    if (held == 0 || held == train_size_)
      throw OptionError("holdout", "must leave samples on both sides; {} of {} samples holds out {}", *holdout_,
                        train_size_, held);
    return {Subset({held, train_size_}, train_size_), Subset({0, held}, train_size_)};
  }

  std::vector<int64_t> kept;
  std::vector<int64_t> held;
  for (size_t label = 0; const std::vector<int64_t>& members : group_by_class(all.numbers(), labels)) {
    const int64_t size = std::ssize(members);
    const int64_t count = std::min(size - 1, std::max<int64_t>(1, share_of(size)));
    const Random order = Random(0).fork("holdout").fork(labels.classes[label++]);
    for (int64_t i = 0; const int64_t index : members)
      (order.permute(i++, size) < count ? held : kept).push_back(index);
  }
  if (held.empty())
    throw InputError("the training data has one sample of each class, which leaves none to evaluate on; add more");
  std::ranges::sort(kept);
  std::ranges::sort(held);
  return {Subset(std::move(kept)), Subset(std::move(held))};
}

Subset SplitPlan::limit(Split split, const Subset& subset, const Labels& labels) const {
  const int64_t most =
      std::array{limits_.train, limits_.eval, limits_.test}.at(static_cast<size_t>(split)).value_or(subset.size());
  if (most >= subset.size() || labels.classes.empty() || is_format_1_) return subset.first(most);

  std::vector<int64_t> indices = subset.indices();
  std::vector<int64_t> ranked = interleave_classes(indices, labels);
  std::vector<int64_t> firsts(labels.classes.size(), -1);
  const auto first_of_class = [&](int64_t index) -> int64_t& {
    return firsts[static_cast<size_t>(labels.of_samples[static_cast<size_t>(index)])];
  };
  for (const int64_t index : ranked) {
    if (first_of_class(index) < 0) first_of_class(index) = index;
  }
  std::ranges::stable_partition(ranked, [&](int64_t index) { return first_of_class(index) == index; });
  ranked.resize(static_cast<size_t>(most));
  std::ranges::sort(ranked);
  std::erase_if(indices, [&](int64_t index) { return !std::ranges::binary_search(ranked, index); });
  return Subset(std::move(indices));
}

Json SplitPlan::schema() const {
  Json entries = {{"evaluation", names_of(source_).at(static_cast<size_t>(source_))}};
  if (holdout_) entries["holdout"] = *holdout_;
  return entries;
}

void keep_saved_summary(Json& schema, const DataSource::Context& context) {
  for (const char* key : {"class_counts", "samples", "target_scale"}) {
    if (context.saved.contains(key)) schema[key] = context.saved[key];
  }
}

std::vector<int64_t> count_classes(const Subset& subset, const Labels& labels) {
  std::vector<int64_t> counts(labels.classes.size());
  for (int64_t i = 0; i < subset.size(); ++i)
    ++counts.at(static_cast<size_t>(labels.of_samples[static_cast<size_t>(subset[i])]));
  return counts;
}

}  // namespace stoker
