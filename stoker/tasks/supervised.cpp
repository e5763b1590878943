#include "stoker/tasks/supervised.h"

namespace stoker {
namespace {

class SupervisedTask final : public Task {
 public:
  SupervisedTask(Criterion loss, MetricSet metrics) : loss_(std::move(loss)), metrics_(std::move(metrics)) {}

  std::vector<double> denominators(const Batch& batch) const override { return {static_cast<double>(batch.size())}; }

  Tensors inputs(const Batch& batch) const override {
    Tensors inputs;
    for (size_t i = 0; i + 1 < batch.tensors.size(); ++i) inputs.push_back(batch.tensors[i].second);
    return inputs;
  }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor& target = batch.tensors.back().second;
    return {{sum_over_samples(loss_, outputs.at(0), target)}, metrics_.sums(outputs.at(0), target)};
  }

  Metrics metrics(const Totals& totals) const override {
    Metrics metrics = Task::metrics(totals);
    metrics.update(metrics_.values(totals.statistics, static_cast<double>(totals.samples)));
    return metrics;
  }

 private:
  Criterion loss_;
  MetricSet metrics_;
};

}  // namespace

std::unique_ptr<Task> Supervised::build(const Task::Context& context) const {
  if (!loss) throw OptionError("", "has no loss function; give it one");
  return std::make_unique<SupervisedTask>(loss, MetricSet(metrics, context.schema));
}

}  // namespace stoker
