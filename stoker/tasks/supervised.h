#pragma once

#include "stoker/base/files.h"
#include "stoker/tasks/metric.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// One of several losses, which compares one of the model's outputs with one of the targets.
struct LossTerm {
  std::string name;  ///< The run reports the term's own mean under this name.
  Criterion criterion;
  size_t output = 0;
  size_t target = 0;  ///< The targets are a batch's last tensors, and there are as many as the terms refer to.
  double weight = 1;
};

enum class BuiltInLoss : uint8_t { kCrossEntropy, kBinaryCrossEntropy, kMse, kL1 };

inline std::vector<std::string> names_of(BuiltInLoss /*unused*/) {
  return {"cross_entropy", "binary_cross_entropy", "mse", "l1"};
}

/// A task that is defined by its loss. A batch's last tensor is the target, and the others are the model's inputs.
struct Supervised {
  using Kind = Task;
  static constexpr auto kName = "supervised";
  static constexpr auto kHelp = "Compare any model's outputs with the targets, by a built-in loss or an exported one";

  Criterion loss;                       ///< The loss function, which compares the model's first output with the target.
  std::vector<Choice<Metric>> metrics;  ///< These compare the first output with the first target.
  std::vector<LossTerm> losses;         ///< Further losses, whose weighted sum is added to `loss`.

  // A recipe file chooses its loss with these.
  std::optional<BuiltInLoss> built_in;
  double label_smoothing = 0;
  std::vector<double> class_weights;
  int64_t ignore_index = -100;
  std::optional<fs::path> loss_file;
  std::optional<std::string> checksum;

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
  std::unique_ptr<Task> build() const { return build({Json::object()}); }
};

}  // namespace stoker
