#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <nccl.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>

#include "stoker/base/error.h"
#include "stoker/base/log.h"
#include "stoker/base/range.h"
#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"
#include "stoker/comm/job.h"
#include "stoker/comm/nccl_transport.h"
#include "stoker/runtime/tensors.h"

namespace stoker {
namespace {

using Event = std::shared_ptr<at::cuda::CUDAEvent>;

void check(ncclResult_t result) {
  if (result != ncclSuccess)
    throw Error("NCCL failed: {}; set NCCL_DEBUG=WARN for the cause", ncclGetErrorString(result));
}

ncclDataType_t type_of(const at::Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kFloat:
      return ncclFloat32;
    case at::kDouble:
      return ncclFloat64;
    case at::kBFloat16:
      return ncclBfloat16;
    case at::kHalf:
      return ncclFloat16;
    case at::kLong:
      return ncclInt64;
    default:
      throw Error("NCCL cannot add tensors of {}", c10::toString(tensor.scalar_type()));
  }
}

/// Ends the process if a collective outlasts the job's timeout. The host may by then be blocked inside CUDA,
/// where no exception can reach it.
class Watchdog {
 public:
  explicit Watchdog(int64_t rank) : rank_(rank), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

  void expect(Event event) {
    const std::scoped_lock lock(mutex_);
    forget_finished();
    pending_.emplace_back(std::move(event), Stopwatch());
  }

 private:
  void forget_finished() {
    while (!pending_.empty() && pending_.front().first->query()) pending_.pop_front();
  }

  void watch(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(1),
                                                   [&] { return stop.stop_requested(); })) {
      forget_finished();
      // Wait a little longer than the ranks that wait on the host, because their error names the missing rank.
      if (pending_.empty() || pending_.front().second.seconds() < Job::timeout_seconds() + 10) continue;
      log::set_muted(false);
      log::info("error on rank {}: a collective on the GPU has not ended in {}; another rank hangs", rank_,
                format_seconds(Job::timeout_seconds()));
      std::_Exit(1);
    }
  }

  int64_t rank_;
  std::mutex mutex_;
  std::deque<std::pair<Event, Stopwatch>> pending_;
  std::jthread thread_;
};

/// Holds its tensors until the caller's stream has waited, so that their memory is not reused too early.
class StreamWork final : public Work {
 public:
  StreamWork(Event done, at::Tensor tensor, at::Tensor wire_tensor)
      : done_(std::move(done)), tensor_(std::move(tensor)), wire_tensor_(std::move(wire_tensor)) {}

  bool poll() override { return done_->query(); }
  void wait() override { done_->block(c10::cuda::getCurrentCUDAStream(tensor_.device().index())); }
  int64_t scratch_bytes() const override {
    return wire_tensor_.is_same(tensor_) ? 0 : static_cast<int64_t>(wire_tensor_.nbytes());
  }

 private:
  Event done_;
  at::Tensor tensor_;
  at::Tensor wire_tensor_;
};

class NcclTransport final : public Transport {
 public:
  NcclTransport(const Group& group, at::Device device)
      : rank_(group.rank()),
        size_(group.size()),
        stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, device.index())),
        watchdog_(rank_) {
    ncclUniqueId id{};
    if (group.is_leader()) check(ncclGetUniqueId(&id));
    const std::vector<char> bytes = group.share(std::vector<char>(std::begin(id.internal), std::end(id.internal)));
    std::memcpy(id.internal, bytes.data(), sizeof id.internal);
    const c10::cuda::CUDAGuard on_device(device);
    check(ncclCommInitRank(&communicator_, static_cast<int>(size_), id, static_cast<int>(rank_)));
  }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  ~NcclTransport() override {
    // After a failure the other ranks may never come, and destroying would wait for them.
    std::uncaught_exceptions() > 0 ? ncclCommAbort(communicator_) : ncclCommDestroy(communicator_);
  }

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype wire) override {
    return enqueue(tensor, wire, [&](const at::Tensor& data) {
      const at::Tensor own = owned(data);
      return ncclReduceScatter(data.data_ptr(), own.data_ptr(), own.numel(), type_of(data), ncclSum, communicator_,
                               stream_);
    });
  }

  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override {
    return enqueue(tensor, WireDtype::kExact, [&](const at::Tensor& data) {
      const at::Tensor own = owned(data);
      return ncclAllGather(own.data_ptr(), data.data_ptr(), own.nbytes(), ncclChar, communicator_, stream_);
    });
  }

  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype wire) override {
    return enqueue(tensor, wire, [&](const at::Tensor& data) {
      return ncclAllReduce(data.data_ptr(), data.data_ptr(), data.numel(), type_of(data), ncclSum, communicator_,
                           stream_);
    });
  }

  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override {
    return enqueue(tensor, WireDtype::kExact, [&](const at::Tensor& data) {
      return ncclBroadcast(data.data_ptr(), data.data_ptr(), data.nbytes(), ncclChar, 0, communicator_, stream_);
    });
  }

 private:
  at::Tensor owned(const at::Tensor& whole) const { return slice(whole, Range{0, whole.numel()}.part(rank_, size_)); }

  /// Runs `collective` on our stream, after the work that is already queued on the caller's stream.
  template <class Collective>
  std::unique_ptr<Work> enqueue(const at::Tensor& tracked, WireDtype wire, const Collective& collective) {
    const at::Tensor tensor = tracked.detach();
    const at::Tensor wire_tensor = wire == WireDtype::kBf16 ? tensor.to(at::kBFloat16) : tensor;
    at::cuda::CUDAEvent ready;
    ready.record(c10::cuda::getCurrentCUDAStream(stream_.device_index()));
    ready.block(stream_);

    const c10::cuda::CUDAStreamGuard on_stream(stream_);
    check(collective(wire_tensor));
    if (!wire_tensor.is_same(tensor)) tensor.copy_(wire_tensor);
    const Event done = std::make_shared<at::cuda::CUDAEvent>();
    done->record(stream_);
    watchdog_.expect(done);
    return std::make_unique<StreamWork>(done, tensor, wire_tensor);
  }

  int64_t rank_;
  int64_t size_;
  c10::cuda::CUDAStream stream_;
  ncclComm_t communicator_{};
  Watchdog watchdog_;
};

}  // namespace

bool has_nccl() { return true; }

std::unique_ptr<Transport> make_nccl_transport(const Group& group, at::Device device) {
  return std::make_unique<NcclTransport>(group, device);
}

}  // namespace stoker
