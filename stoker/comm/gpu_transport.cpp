#include "stoker/comm/gpu_transport.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include "stoker/comm/communicator.h"
#include "stoker/comm/traffic.h"
#include "stoker/runtime/device.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// Holds its tensors until the caller's stream has waited, so that their memory is not reused too early.
class StreamWork final : public Work {
 public:
  StreamWork(Tensors tensors, const c10::Stream& stream) : tensors_(std::move(tensors)), done_(stream.device_type()) {
    done_.record(stream);
  }

  bool poll() override { return done_.query(); }
  void wait() override { done_.block(current_stream(tensors_.front().device())); }
  int64_t scratch_bytes() const override { return 0; }

 private:
  Tensors tensors_;
  c10::Event done_;
};

class GpuTransport final : public Transport {
 public:
  GpuTransport(const Group& group, at::Device device)
      : rank_(group.rank()),
        size_(group.size()),
        stream_(pool_stream(device)),
        communicator_({rank_, size_}, device,
                      [&](const std::vector<uint8_t>& id) { return group.share(id).get<std::vector<uint8_t>>(); }) {
    // NCCL allocates its buffers in the first collective. That must happen before the free memory is measured.
    Tensors first{at::zeros({size_}, device)};
    communicator_->allreduce(first)->wait();
  }

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype wire) override {
    return enqueue(tensor, wire, traffic::of_parts, [&](at::Tensor whole, const at::Tensor& sent) {
      at::Tensor own = owned(whole);
      if (nccl_can_sum(whole, sent)) {
        communicator_->_reduce_scatter_base(own, whole)->wait();
      } else {
        own.copy_(sum_of_owned_parts(sent));
      }
    });
  }

  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override {
    return enqueue(tensor, WireDtype::kExact, traffic::of_parts,
                   [&](const at::Tensor& whole, const at::Tensor& /*sent*/) { gather_parts(whole); });
  }

  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype wire) override {
    return enqueue(tensor, wire, traffic::of_all_reduce, [&](const at::Tensor& whole, const at::Tensor& sent) {
      if (Tensors list{whole}; nccl_can_sum(whole, sent)) {
        communicator_->allreduce(list)->wait();
        return;
      }
      const at::Tensor padded = at::constant_pad_nd(sent, {0, ceil_div(sent.numel(), size_) * size_ - sent.numel()});
      owned(padded).copy_(sum_of_owned_parts(padded));
      gather_parts(padded);
      whole.copy_(padded.narrow(0, 0, whole.numel()));
    });
  }

  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override {
    return enqueue(tensor, WireDtype::kExact, traffic::of_parts,
                   [&](const at::Tensor& whole, const at::Tensor& /*sent*/) {
                     Tensors list{whole};
                     communicator_->broadcast(list)->wait();
                   });
  }

  std::unique_ptr<Work> all_to_all(const Parts& sent, const Parts& received) override {
    const auto sizes_of = [](const Parts& parts) {
      std::vector<int64_t> sizes;
      std::ranges::transform(parts.ranges, std::back_inserter(sizes), &Range::size);
      return sizes;
    };
    Tensors tensors{received.tensor, sent.tensor};
    std::array sizes{sizes_of(received), sizes_of(sent)};
    wait_for_current_stream(stream_);
    const c10::StreamGuard on_stream(stream_);
    traffic::count({sent.bytes_except(rank_)});
    communicator_->alltoall_base(tensors[0], tensors[1], sizes[0], sizes[1])->wait();
    return std::make_unique<StreamWork>(tensors, stream_);
  }

 private:
  at::Tensor owned(const at::Tensor& whole) const { return slice(whole, Range{0, whole.numel()}.part(rank_, size_)); }

  /// NCCL rounds to the type of its messages after each addition. With only one addition, that loses nothing.
  bool nccl_can_sum(const at::Tensor& whole, const at::Tensor& sent) const {
    return sent.is_same(whole) && (size_ == 2 || !at::isReducedFloatingType(whole.scalar_type()));
  }

  /// Receives this rank's part of `sent` from every rank, and returns their sum in float32.
  at::Tensor sum_of_owned_parts(at::Tensor sent) const {
    at::Tensor received = at::empty_like(sent);
    std::vector<int64_t> equal_parts;
    communicator_->alltoall_base(received, sent, equal_parts, equal_parts)->wait();
    return received.view({size_, sent.numel() / size_}).sum(0, /*keepdim=*/false, at::kFloat);
  }

  void gather_parts(at::Tensor whole) const {
    at::Tensor own = owned(whole);
    communicator_->_allgather_base(whole, own)->wait();
  }

  /// Calls `collective` with the tensor and its copy in the wire's type. It runs on our stream, after the work that is
  /// already queued on the caller's. Waiting for one of NCCL's operations there holds up only that stream.
  template <class Collective>
  std::unique_ptr<Work> enqueue(const at::Tensor& tracked, WireDtype wire, traffic::Cost (*cost)(int64_t, int64_t),
                                const Collective& collective) {
    const at::Tensor whole = tracked.detach();
    wait_for_current_stream(stream_);
    const c10::StreamGuard on_stream(stream_);
    const at::Tensor sent = wire == WireDtype::kBf16 ? whole.to(at::kBFloat16) : whole;
    traffic::count(cost(static_cast<int64_t>(sent.nbytes()), size_));
    collective(whole, sent);
    return std::make_unique<StreamWork>(Tensors{whole}, stream_);
  }

  int64_t rank_;
  int64_t size_;
  c10::Stream stream_;
  Communicator communicator_;
};

}  // namespace

std::unique_ptr<Transport> make_gpu_transport(const Group& group, at::Device device) {
  return std::make_unique<GpuTransport>(group, device);
}

}  // namespace stoker
