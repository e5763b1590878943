#include "stoker/comm/communicator.h"

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include <atomic>
#include <thread>

#include "stoker/base/plugin.h"
#include "stoker/comm/job.h"

namespace stoker {
namespace {

/// Carries a communicator's id in the job's own messages, so that no port is opened for a `TCPStore`. Once the ranks
/// are connected, and for LibTorch's own threads, it is a plain store within this process.
class BootstrapStore final : public c10d::HashStore {
 public:
  explicit BootstrapStore(Communicator::Share share) : share_(std::move(share)) {}

  void finish() { connecting_thread_ = std::thread::id(); }

  c10::intrusive_ptr<Store> clone() override { return c10::intrusive_ptr<Store>::reclaim_copy(this); }
  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    HashStore::set(key, is_connecting() ? share_(value) : value);
  }
  std::vector<uint8_t> get(const std::string& key) override {
    if (is_connecting() && !check({key})) set(key, {});
    return HashStore::get(key);
  }

 private:
  bool is_connecting() const { return connecting_thread_ == std::this_thread::get_id(); }

  Communicator::Share share_;
  std::atomic<std::thread::id> connecting_thread_ = std::this_thread::get_id();
};

decltype(&stoker_nccl) connect_backend = nullptr;

void load_nccl() {
  if (connect_backend != nullptr) return;
  connect_backend = reinterpret_cast<decltype(&stoker_nccl)>(
      load_plugin("libstoker_nccl.so", "stoker_nccl", /*is_global=*/false,
                  "Install Stoker's wheel next to PyTorch for CUDA, use one rank, or set train.device=cpu"));
}

}  // namespace

bool has_nccl() {
  try {
    load_nccl();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void set_gpu_backend(decltype(&stoker_nccl) connect) { connect_backend = connect; }

Communicator::Communicator(Group::Place place, at::Device device, const Share& share) {
  try {
    load_nccl();
  } catch (const Error& error) {
    throw InputError("several ranks on GPUs need NCCL, but Stoker {}", error.what());
  }
  const auto store = c10::make_intrusive<BootstrapStore>(share);
  // This timeout is a little longer than that of the ranks that wait on the host, whose error names the missing rank.
  const std::chrono::milliseconds timeout(std::llround(1000 * (Job::timeout_seconds() + 10)));
  connect_backend({store, static_cast<int>(place.rank), static_cast<int>(place.size), device, timeout}, backend_);
  store->finish();
}

Communicator::~Communicator() {
  // After a failure the other ranks may never come. An orderly shutdown would wait for them, and so would an abort,
  // which synchronises with the kernels of the other communicators. The backend is left for the process's exit.
  if (std::uncaught_exceptions() > 0) {
    std::ignore = backend_.release();
  } else {
    backend_->shutdown();
  }
}

}  // namespace stoker
