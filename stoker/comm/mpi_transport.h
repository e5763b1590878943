#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "stoker/comm/transport.h"

namespace stoker {

/// Collectives on CPU tensors, made of direct messages between all ranks of the job.
///
/// Each rank receives its own part from everyone and adds them up. That sends as few bytes as a
/// ring; and unlike MPI's reductions it has a fixed order of sums, and can add bf16 messages in float32.
class MpiTransport final : public Transport {
 public:
  MpiTransport();

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, Wire wire) override;
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override;
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, Wire wire) override;
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override;

  /// Every rank's bytes, of any length.
  std::vector<std::vector<uint8_t>> gather(const std::vector<uint8_t>& bytes);

 private:
  class Collective;

  using Stage = void (Collective::*)();

  // Within the 2^20 tags that every Open MPI network offers.
  static constexpr int kTagsEach = 1 << 14;
  static constexpr int kMostTransports = 63;

  std::unique_ptr<Work> start(const at::Tensor& tensor, Wire wire, std::initializer_list<Stage> stages);
  int next_tag();

  int rank_ = 0;
  int size_ = 1;
  int first_tag_ = 0;
  int started_ = 0;
};

}  // namespace stoker
