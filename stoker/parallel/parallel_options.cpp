#include "stoker/parallel/parallel_options.h"

#include <algorithm>

namespace stoker {

void ParallelOptions::describe(Fields& fields) {
  fields
      .add("data", data,
           "The number of ranks that share each batch. auto is 1, or under mpirun or srun, all ranks that tensor, "
           "pipeline and sequence leave")
      .or_word("auto")
      .at_least(1)
      .at_most(kMostDataRanks);
  fields
      .add("tensor", tensor,
           "The number of ranks that each transformer layer is split over. 1 turns tensor parallelism off")
      .at_least(1)
      .at_most(kMostModelRanks);
  fields
      .add("pipeline", pipeline,
           "The number of ranks that the model's blocks are divided among. 1 turns pipeline parallelism off")
      .at_least(1)
      .at_most(kMostModelRanks);
  fields
      .add("sequence", sequence,
           "The number of ranks that a transformer's tokens are divided among, for long texts. 1 turns sequence "
           "parallelism off")
      .at_least(1)
      .at_most(kMostModelRanks);
  fields
      .add("zero", zero,
           "The ZeRO stage. 1 shards the optimizer's state over the data and sequence ranks, 2 also the gradients, and "
           "3 also the weights. 0 turns ZeRO off")
      .at_least(0)
      .at_most(3);
  fields.add("offload", offload,
             "What to keep in the host's memory instead of the GPU's. optimizer means the master weights and the "
             "optimizer's state, which the CPU then updates");
  fields.add("schedule", schedule, "The order of a pipeline's forward and backward passes");
  fields.add("chunks", chunks, "The number of stages on each rank when schedule is interleaved")
      .at_least(2)
      .at_most(16);
  fields.add("stages", stages, "The number of blocks in each pipeline stage. auto balances the stages by their FLOPs")
      .or_word("auto")
      .at_least(1);
  fields.add("bucket_size", bucket_size, "The size of a bucket of gradients, which is sent as soon as it is full");
  fields
      .add("bucket_splits", bucket_splits,
           "The index of the last trainable tensor in each bucket. If this list is not empty, it replaces bucket_size")
      .at_least(0);
  fields.add("overlap", overlap, "Send gradients while the backward pass is still running");
  fields.add("wire", wire, "The type in which gradients are sent. bf16 halves the traffic, but rounds them");
  fields.add("timeout", timeout, "How long a rank waits for another before it ends the job").above(0);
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

MeshShape ParallelOptions::shape(int64_t ranks) const {
  MeshShape result;
  result.pipeline = pipeline;
  result.tensor = tensor;
  result.sequence = sequence;
  result.data = data.value_or(std::max<int64_t>(1, ranks / result.ranks()));
  return result;
}

void ParallelOptions::set_shape(const MeshShape& shape) {
  data = shape.data;
  pipeline = shape.pipeline;
  tensor = shape.tensor;
  sequence = shape.sequence;
}

MeshShape ParallelOptions::shape_of(const Group& launched) const {
  const MeshShape result = shape(launched.size());
  if (result.ranks() == launched.size()) return result;
  if (result.data == result.ranks())
    throw OptionError("data", "must be auto, or the number of ranks that were launched, {}; got {}", launched.size(),
                      result.data);
  throw OptionError("", "must have as many ranks as were launched, {}; got {}", launched.size(), result.str());
}

}  // namespace stoker
