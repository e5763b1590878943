#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "stoker/comm/exchange.h"
#include "stoker/comm/transport.h"

namespace stoker {

/// A collective on CPU tensors, as a list of stages. Each stage runs when the messages of the one before it are done.
/// No thread works in the background: polling or waiting for any collective advances all that are in flight.
class Collective final : public Work {
 public:
  /// A stage computes, or starts messages, or both. It must own the tensors that its messages use.
  using Stage = std::function<void(Exchange&)>;
  /// A stage that starts one of MPI's own collectives. It returns nothing if that cannot start yet.
  using MpiStage = std::function<std::optional<Messenger::Request>()>;

  explicit Collective(int tag) : exchange_(tag) { in_flight().push_back(this); }
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  ~Collective() override;

  void then(Stage stage) { stages_.push_back({.direct = std::move(stage)}); }
  void then_mpi(MpiStage stage) { stages_.push_back({.mpi = std::move(stage)}); }
  /// Counts a temporary buffer of the stages in `scratch_bytes`, and returns it.
  at::Tensor scratch(at::Tensor buffer);

  static void advance_all();
  bool poll() override;
  void wait() override;
  int64_t scratch_bytes() const override { return stages_.empty() ? 0 : scratch_bytes_; }

 private:
  struct AnyStage {
    Stage direct;
    MpiStage mpi;
    bool has_started = false;
    std::optional<Messenger::Request> request;
  };

  static std::vector<Collective*>& in_flight();
  void advance();

  std::deque<AnyStage> stages_;  // The first one is running.
  Exchange exchange_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace stoker
