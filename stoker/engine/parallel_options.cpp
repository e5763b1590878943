#include "stoker/engine/parallel_options.h"

#include <algorithm>

namespace stoker {

void ParallelOptions::describe(Fields& fields) {
  fields.add("data", data, "Ranks that share each batch; auto takes those of mpirun or srun, else one")
      .or_word("auto")
      .at_least(1)
      .at_most(4096);
  fields.add("zero", zero, "1 shards the optimizer's state over the ranks, and 2 the gradients too")
      .at_least(0)
      .at_most(2);
  fields.add("bucket_size", bucket_size, "Gradients are sent once this much is ready");
  fields.add("bucket_splits", bucket_splits, "Instead of a size: the index of the last tensor in each bucket")
      .at_least(0);
  fields.add("overlap", overlap, "Send gradients while the backward pass goes on");
  fields.add("wire", wire, "bf16 halves the bytes of gradients sent, and rounds them");
  fields.add("timeout", timeout, "How long a rank waits for another before the job is ended").above(0);
}

void ParallelOptions::complete() const {
  if (!timeout.is_time()) throw OptionError("timeout", "must be a time, such as 10 minutes; got {}", timeout.str());
  if (std::ranges::adjacent_find(bucket_splits, std::greater_equal()) != bucket_splits.end()) {
    throw OptionError("bucket_splits", "must increase; got {}", bucket_splits);
  }
}

}  // namespace stoker
