#include "stoker/engine/parallel_options.h"

#include <algorithm>

namespace stoker {

void ParallelOptions::describe(Fields& fields) {
  fields.add("data", data, "Ranks that share each batch; auto takes what is left of those of mpirun or srun, else one")
      .or_word("auto")
      .at_least(1)
      .at_most(kMostDataRanks);
  fields.add("tensor", tensor, "Ranks that each layer is split over").at_least(1).at_most(kMostModelRanks);
  fields.add("pipeline", pipeline, "Ranks that the model's blocks are dealt out to")
      .at_least(1)
      .at_most(kMostModelRanks);
  fields
      .add("zero", zero,
           "1 shards the optimizer's state over the data ranks, 2 the gradients too, and 3 the weights too")
      .at_least(0)
      .at_most(3);
  fields.add("schedule", schedule, "The order of a pipeline's forward and backward passes");
  fields.add("chunks", chunks, "The stages on each rank, with the interleaved schedule").at_least(2).at_most(16);
  fields.add("stages", stages, "How many blocks each stage has; auto evens out their FLOPs")
      .or_word("auto")
      .at_least(1);
  fields.add("bucket_size", bucket_size, "Gradients are sent once this much is ready");
  fields.add("bucket_splits", bucket_splits, "Instead of a size: the index of the last tensor in each bucket")
      .at_least(0);
  fields.add("overlap", overlap, "Send gradients while the backward pass goes on");
  fields.add("wire", wire, "bf16 halves the bytes of gradients sent, and rounds them");
  fields.add("timeout", timeout, "How long a rank waits for another before the job is ended").above(0);
}

void ParallelOptions::complete() const {
  if (!timeout.is_time()) throw OptionError("timeout", "must be a time, such as 10 minutes; got {}", timeout.str());
  if (std::ranges::adjacent_find(bucket_splits, std::greater_equal()) != bucket_splits.end())
    throw OptionError("bucket_splits", "must increase; got {}", bucket_splits);
  if (!bucket_splits.empty() && (pipeline > 1 || zero == 3)) {
    throw OptionError("bucket_splits", "cannot be used with {}, whose buckets follow the blocks; leave it out",
                      pipeline > 1 ? "parallel.pipeline" : "parallel.zero=3");
  }
  if (const int64_t count = pipeline * stages_on_a_rank(); pipeline > 1 && stages && std::ssize(*stages) != count)
    throw OptionError("stages", "must have a number for each of the {} stages, or be auto; got {}", count, *stages);
}

MeshShape ParallelOptions::shape_of(const Group& launched) const {
  const MeshShape result = shape(launched.size());
  if (result.ranks() == launched.size()) return result;
  if (pipeline * tensor == 1)
    throw OptionError("data", "must be auto, or the number of ranks that were launched, {}; got {}", launched.size(),
                      result.data);
  throw OptionError("", "must have as many ranks as were launched, {}; got data {} × pipeline {} × tensor {}",
                    launched.size(), result.data, pipeline, tensor);
}

}  // namespace stoker
