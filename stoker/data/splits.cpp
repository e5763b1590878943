#include "stoker/data/splits.h"

#include <array>
#include <cmath>

namespace stoker {

void SplitOptions::Limit::describe(Fields& fields) {
  fields.add("train", train, "Use only the first samples of the training split").or_word("all").at_least(1);
  fields.add("eval", eval, "The same for the evaluation split").or_word("all").at_least(1);
  fields.add("test", test, "The same for the test split").or_word("all").at_least(1);
}

void SplitOptions::describe(Fields& fields) {
  fields.add("limit", limit, "");
  fields.add("holdout", holdout, "Evaluate on this share of the training part, so that the test part stays unseen")
      .or_word("none")
      .above(0)
      .below(1);
  fields.add("epoch_size", epoch_size, "Samples in an epoch; each goes on through the set where the last one stopped")
      .or_word("all")
      .at_least(1)
      .at_most(2e9);
}

int64_t SplitOptions::held_out_of(int64_t train_size) const {
  const int64_t held_out = std::llround(holdout.value_or(0) * static_cast<double>(train_size));
  if (holdout && (held_out == 0 || held_out == train_size)) {
    throw OptionError("holdout", "must leave samples on both sides; {} of {} samples holds out {}", *holdout,
                      train_size, held_out);
  }
  return held_out;
}

Subset SplitOptions::select(Split split, int64_t train_size, int64_t test_size) const {
  const int64_t held_out = held_out_of(train_size);
  Subset subset{.from_test = split == Split::kTest || (split == Split::kEval && !holdout)};
  const int64_t size = subset.from_test ? test_size : train_size;
  const int64_t most = std::array{limit.train, limit.eval, limit.test}[static_cast<size_t>(split)].value_or(size);
  const Random order = Random(0).fork("holdout");
  for (int64_t i = 0; i < size && std::ssize(subset.indices) < most; ++i) {
    const bool belongs = subset.from_test || !holdout || (order.permute(i, size) < held_out) == (split == Split::kEval);
    if (belongs) subset.indices.push_back(i);
  }
  return subset;
}

}  // namespace stoker
