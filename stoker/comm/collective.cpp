#include "stoker/comm/collective.h"

#include "stoker/comm/wait.h"

namespace stoker {

std::vector<Collective*>& Collective::in_flight() {
  static std::vector<Collective*> all;
  return all;
}

Collective::~Collective() {
  std::erase(in_flight(), this);
  // After a failure, MPI may still write to the tensors of a collective, so those are kept until the process ends.
  if (!stages_.empty() && stages_.front().request)
    std::ignore = std::make_unique<std::deque<AnyStage>>(std::move(stages_)).release();
}

at::Tensor Collective::scratch(at::Tensor buffer) {
  scratch_bytes_ += static_cast<int64_t>(buffer.nbytes());
  return buffer;
}

void Collective::advance() {
  for (; !stages_.empty(); stages_.pop_front()) {
    AnyStage& stage = stages_.front();
    if (stage.mpi) {
      if (!stage.request) stage.request = stage.mpi();
      if (!stage.request || !messenger().is_done(*stage.request)) return;
    } else {
      if (!std::exchange(stage.has_started, true)) stage.direct(exchange_);
      if (!exchange_.poll()) return;
    }
  }
}

void Collective::advance_all() {
  for (Collective* collective : in_flight()) collective->advance();
}

bool Collective::poll() {
  advance_all();
  return stages_.empty();
}

void Collective::wait() {
  wait_until([this] {
    advance();
    return stages_.empty();
  });
}

}  // namespace stoker
