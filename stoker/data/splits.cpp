#include "stoker/data/splits.h"

#include <array>
#include <cmath>

namespace stoker {

void SplitOptions::Limit::describe(Fields& fields) {
  fields
      .add("train", train,
           "Use only this many training samples. Each class keeps its proportion; without classes, the first samples "
           "are used")
      .or_word("all")
      .at_least(1);
  fields.add("eval", eval, "Use only this many samples of the evaluation split. Each class keeps its proportion")
      .or_word("all")
      .at_least(1);
  fields.add("test", test, "Use only this many samples of the test split. Each class keeps its proportion")
      .or_word("all")
      .at_least(1);
}

void SplitOptions::describe(Fields& fields) {
  fields.add("limit", limit, "");
  fields
      .add("holdout", holdout,
           "Hold out this fraction of the training data and evaluate on it. With none, a run still holds some out if "
           "it selects by evaluation and has no validation data")
      .or_word("none")
      .above(0)
      .below(1);
  fields
      .add("epoch_size", epoch_size,
           "The number of samples in an epoch. Each epoch continues through the data where the previous one stopped")
      .or_word("all")
      .at_least(1)
      .at_most(2e9);
}

}  // namespace stoker
