#include "stoker/data/loader.h"

#include <algorithm>

#include "stoker/base/trace.h"
#include "stoker/runtime/threads.h"

namespace stoker {

void LoaderOptions::describe(Fields& fields) {
  fields.add("shuffle", shuffle, "Shuffle the training samples again for each epoch");
  fields.add("drop_last", drop_last, "Drop the last training batch of an epoch if it is smaller than the batch size");
  fields
      .add("workers", workers,
           "The number of threads that prefetch batches; 0 loads each batch on demand. auto uses the cores that "
           "train.threads leaves free, or with a GPU all but one, up to 8")
      .or_word("auto")
      .at_least(0)
      .at_most(256)
      .may_change();
  fields.add("prefetch", prefetch, "The number of batches that each worker loads in advance")
      .at_least(1)
      .at_most(256)
      .may_change();
}

int64_t LoaderOptions::threads(at::Device device) const {
  // Next to a GPU, more threads only run an offloaded optimizer, and so are idle for most of a step.
  const int64_t busy = device.is_cpu() ? at::get_num_threads() : 1;
  return workers.value_or(std::clamp<int64_t>(available_cores() - busy, device.is_cpu() ? 0 : 1, 8));
}

Loader::Loader(std::shared_ptr<const Dataset> dataset, BatchPlan plan, const LoaderOptions& options, Range steps,
               const Destination& destination)
    : dataset_(std::move(dataset)),
      plan_(std::move(plan)),
      destination_(destination),
      next_to_request_(steps.begin),
      end_(steps.end) {
  depth_ = static_cast<size_t>(options.depth(destination.device));
  for (int64_t i = options.threads(destination.device); i > 0; --i)
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  request_more();
}

Batch Loader::next() {
  if (results_.empty()) return load(next_to_request_++);
  std::future<Batch> result = std::move(results_.front());
  results_.pop_front();
  request_more();
  return result.get();
}

Batch Loader::load(int64_t step) const {
  const trace::Span span("load");
  Batch batch = dataset_->load(plan_.slots(step, destination_.partition));
  if (!destination_.device.is_cpu()) batch.upload = std::make_shared<Upload>(batch.tensors, destination_.device);
  return batch;
}

void Loader::request_more() {
  const std::scoped_lock lock(mutex_);
  while (results_.size() < depth_ && next_to_request_ < end_) {
    jobs_.emplace_back([this, step = next_to_request_++] { return load(step); });
    results_.push_back(jobs_.back().get_future());
    has_jobs_.notify_one();
  }
}

void Loader::work(const std::stop_token& stop) {
  use_single_thread();
  while (true) {
    std::unique_lock lock(mutex_);
    has_jobs_.wait(lock, stop, [&] { return !jobs_.empty(); });
    if (stop.stop_requested()) return;
    std::packaged_task<Batch()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace stoker
