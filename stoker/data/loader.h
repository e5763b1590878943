#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/data/batch_plan.h"

namespace stoker {

struct LoaderOptions {
  bool shuffle = true;
  bool drop_last = false;
  std::optional<int64_t> workers;
  int64_t prefetch = 2;

  void describe(Fields& fields);

  /// `workers`, or what `auto` comes to beside LibTorch's threads.
  int64_t threads(at::Device device) const;
  /// How many batches are held ready.
  int64_t depth(at::Device device) const { return threads(device) * prefetch; }
};

/// Whom a loader serves.
struct Destination {
  Partition partition;
  at::Device device = at::kCPU;
};

/// Gives one rank's share of the batches of a plan in order, while threads prepare the next ones. Without workers, each
/// batch is made on demand by LibTorch's own threads, which is faster when those already occupy every core.
class Loader {
 public:
  Loader(std::shared_ptr<const Dataset> dataset, BatchPlan plan, const LoaderOptions& options, Range steps,
         const Destination& destination = {});

  /// An error in loading a batch is thrown here, when its turn comes.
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
  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest goes.
};

}  // namespace stoker
