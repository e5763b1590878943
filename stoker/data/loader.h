#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "stoker/config/options.h"
#include "stoker/data/batch_plan.h"

namespace stoker {

struct LoaderOptions {
  bool shuffle = true;
  bool drop_last = false;
  std::optional<int64_t> workers;
  int64_t prefetch = 2;

  void describe(Fields& fields);

  /// Returns the number of worker threads: `workers`, or for `auto`, the cores that LibTorch's threads leave free.
  int64_t threads(at::Device device) const;
  /// Returns the number of batches that are prefetched.
  int64_t depth(at::Device device) const { return threads(device) * prefetch; }
};

/// The rank and the device that a loader prepares batches for.
struct Destination {
  Partition partition;
  at::Device device = at::kCPU;
};

/// Returns one rank's part of each batch of a plan, in order, while worker threads prefetch the following ones. Without
/// workers, each batch is loaded on demand by LibTorch's own threads, which is faster when those already occupy every
/// core.
class Loader {
 public:
  Loader(std::shared_ptr<const Dataset> dataset, BatchPlan plan, const LoaderOptions& options, Range steps,
         const Destination& destination = {});

  /// Returns the next batch. If a worker failed to load this batch, its exception is thrown here.
  Batch next();

 private:
  Batch load(int64_t step) const;
  void request_more();
  void work(const std::stop_token& stop);

  std::shared_ptr<const Dataset> dataset_;
  BatchPlan plan_;
  Destination destination_;
  int64_t next_to_request_;
  int64_t end_;
  size_t depth_ = 0;
  std::deque<std::future<Batch>> results_;

  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::deque<std::packaged_task<Batch()>> jobs_;
  std::vector<std::jthread> workers_;  // Declared last, so the threads stop before the other members are destroyed.
};

}  // namespace stoker
