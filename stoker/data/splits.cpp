#include "stoker/data/splits.h"

#include <array>
#include <cmath>

namespace stoker {

void SplitOptions::Limit::describe(Fields& fields) {
  fields
      .add("train", train,
           "Use only this many training samples: each class's share, or without classes, the first ones")
      .or_word("all")
      .at_least(1);
  fields.add("eval", eval, "The same for the evaluation split").or_word("all").at_least(1);
  fields.add("test", test, "The same for the test split").or_word("all").at_least(1);
}

void SplitOptions::describe(Fields& fields) {
  fields.add("limit", limit, "");
  fields
      .add("holdout", holdout,
           "Evaluate on this share of the training part. A run that selects by evaluation and has no validation data "
           "holds some out by itself")
      .or_word("none")
      .above(0)
      .below(1);
  fields.add("epoch_size", epoch_size, "Samples in an epoch; each goes on through the set where the last one stopped")
      .or_word("all")
      .at_least(1)
      .at_most(2e9);
}

}  // namespace stoker
