// A stand-in for `ProcessGroupNCCL`, whose messages are files in a folder below the current one.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "stoker/base/error.h"
#include "stoker/base/stopwatch.h"
#include "stoker/runtime/tensors.h"
#include "tests/support/simulated_gpu/internal.h"

namespace stoker::test::simulated_gpu {
namespace {

using WorkHandle = c10::intrusive_ptr<c10d::Work>;

class FinishedWork final : public c10d::Work {
 public:
  bool isCompleted() override { return true; }
  bool wait(std::chrono::milliseconds /*timeout*/) override { return true; }
};

/// As in NCCL, messages have no tags and match by their order, and a sum is rounded to its type after each addition. A
/// collective blocks until all ranks have called it, so ranks that start collectives in different orders time out.
class FileBackend final : public c10d::Backend {
 public:
  explicit FileBackend(const CommunicatorOptions& options)
      : Backend(options.rank, options.size), timeout_(options.timeout), sent_(options.size), received_(options.size) {
    if (rank_ == 0) {
      std::string name = std::filesystem::absolute(".communicator-XXXXXX");
      options.store->set("0", std::string(::mkdtemp(name.data())));
    }
    folder_ = options.store->get_to_str("0");
  }

  WorkHandle send(Tensors& tensors, int peer, int /*tag*/) override {
    write(on_host(tensors.at(0)), peer);
    return c10::make_intrusive<FinishedWork>();
  }
  WorkHandle recv(Tensors& tensors, int peer, int /*tag*/) override {
    return finish(tensors.at(0), read(on_host(tensors.at(0)), peer));
  }
  WorkHandle broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return finish(tensors.at(0), from_all(tensors.at(0)).at(static_cast<size_t>(options.rootRank)));
  }
  WorkHandle allreduce(Tensors& tensors, const c10d::AllreduceOptions& /*options*/) override {
    return finish(tensors.at(0), sum_of(tensors.at(0)));
  }
  WorkHandle _allgather_base(at::Tensor& all, at::Tensor& own, const c10d::AllgatherOptions& /*options*/) override {
    return finish(all, at::cat(from_all(own)));
  }
  WorkHandle _reduce_scatter_base(at::Tensor& own, at::Tensor& all,
                                  const c10d::ReduceScatterOptions& /*options*/) override {
    return finish(own, sum_of(all).view({size_, -1})[rank_]);
  }
  WorkHandle alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_sizes,
                           std::vector<int64_t>& input_sizes, const c10d::AllToAllOptions& /*options*/) override {
    const auto parts_of = [&](const at::Tensor& tensor, const std::vector<int64_t>& sizes) {
      return sizes.empty() ? on_host(tensor).view({size_, -1}).unbind() : on_host(tensor).split_with_sizes(sizes);
    };
    for (int peer = 0; const at::Tensor& part : parts_of(input, input_sizes)) write(part, peer++);
    for (int peer = 0; const at::Tensor& part : parts_of(output, output_sizes)) part.copy_(read(part, peer++));
    return c10::make_intrusive<FinishedWork>();
  }

 private:
  static at::Tensor on_host(const at::Tensor& tensor) {
    TORCH_CHECK(tensor.device().type() == kType && tensor.is_contiguous(), "NCCL needs a contiguous tensor on the GPU");
    return host_view(tensor);
  }

  static WorkHandle finish(const at::Tensor& target, const at::Tensor& values) {
    TORCH_CHECK(target.sizes() == values.sizes(), "the output of a collective has the wrong size");
    on_host(target).copy_(values);
    return c10::make_intrusive<FinishedWork>();
  }

  std::string file_of(int from, int to, int64_t number) const {
    return fmt::format("{}/{}-{}-{}", folder_, from, to, number);
  }

  void write(const at::Tensor& values, int peer) {
    const std::string file = file_of(rank_, peer, sent_.at(static_cast<size_t>(peer))++);
    std::ofstream(file + ".part")
        .write(static_cast<char*>(values.data_ptr()), static_cast<std::streamsize>(values.nbytes()));
    std::filesystem::rename(file + ".part", file);
  }

  at::Tensor read(const at::Tensor& like, int peer) {
    const std::string file = file_of(peer, rank_, received_.at(static_cast<size_t>(peer))++);
    for (const Stopwatch waited; !std::filesystem::exists(file); ::usleep(200)) {
      TORCH_CHECK(1000 * waited.seconds() < static_cast<double>(timeout_.count()), "an operation of NCCL timed out");
    }
    TORCH_CHECK(std::filesystem::file_size(file) == like.nbytes(), "the ranks disagree about the size of a message");
    const at::Tensor values = at::empty_like(like);
    std::ifstream(file).read(static_cast<char*>(values.data_ptr()), static_cast<std::streamsize>(values.nbytes()));
    std::filesystem::remove(file);
    return values;
  }

  Tensors from_all(const at::Tensor& own) {
    for (int peer = 0; peer < size_; ++peer) write(on_host(own), peer);
    Tensors all;
    for (int peer = 0; peer < size_; ++peer) all.push_back(read(on_host(own), peer));
    return all;
  }

  at::Tensor sum_of(const at::Tensor& own) {
    at::Tensor sum = at::zeros_like(on_host(own));
    for (const at::Tensor& term : from_all(own)) sum += term;
    return sum;
  }

  std::chrono::milliseconds timeout_;
  std::string folder_;
  std::vector<int64_t> sent_;
  std::vector<int64_t> received_;
};

}  // namespace

void connect_backend(const CommunicatorOptions& options, GpuBackend& backend) {
  backend = c10::make_intrusive<FileBackend>(options);
}

}  // namespace stoker::test::simulated_gpu
