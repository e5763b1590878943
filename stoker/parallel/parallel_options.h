#pragma once

#include <optional>
#include <vector>

#include "stoker/comm/mesh.h"
#include "stoker/config/byte_size.h"
#include "stoker/config/duration.h"
#include "stoker/config/options.h"

namespace stoker {

enum class PipelineSchedule : uint8_t { kGPipe, kOneForwardOneBackward, kInterleaved };
inline std::vector<std::string> names_of(PipelineSchedule /*unused*/) { return {"gpipe", "1f1b", "interleaved"}; }

enum class Offloading : uint8_t { kNone, kOptimizer };
inline std::vector<std::string> names_of(Offloading /*unused*/) { return {"none", "optimizer"}; }

/// A recipe's `parallel` section: how a run is laid out over ranks.
struct ParallelOptions {
  static constexpr int64_t kMostDataRanks = 4096;
  static constexpr int64_t kMostModelRanks = 256;

  std::optional<int64_t> data;
  int64_t tensor = 1;
  int64_t pipeline = 1;
  int64_t sequence = 1;
  int64_t zero = 0;
  Offloading offload = Offloading::kNone;
  PipelineSchedule schedule = PipelineSchedule::kOneForwardOneBackward;
  int64_t chunks = 2;
  std::optional<std::vector<int64_t>> stages;
  ByteSize bucket_size{4'000'000};
  std::vector<int64_t> bucket_splits;
  bool overlap = true;
  WireDtype wire = WireDtype::kExact;
  Duration timeout{10, Duration::Unit::kMinutes};

  void describe(Fields& fields);
  void complete() const;

  /// Returns the shape of the mesh. Unless `data` is set, it gets the ranks that the other axes leave.
  MeshShape shape(int64_t ranks = 1) const;
  void set_shape(const MeshShape& shape);
  /// Returns the shape for a job that has been launched. It throws an `OptionError` if the number of ranks does not
  /// match.
  MeshShape shape_of(const Group& launched) const;

  int64_t stages_on_a_rank() const { return pipeline > 1 && schedule == PipelineSchedule::kInterleaved ? chunks : 1; }
};

}  // namespace stoker
