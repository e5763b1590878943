#include "stoker/tasks/image_classification.h"

#include "stoker/data/images/image.h"
#include "stoker/tasks/objective_task.h"

namespace stoker {
namespace {

// NOLINTNEXTLINE(misc-multiple-inheritance): ImagePostprocessor has no state.
class ImageTask final : public ObjectiveTask, public ImagePostprocessor {
 public:
  using ObjectiveTask::ObjectiveTask;

  Tensors inputs(const Batch& batch) const override { return {batch["images"]}; }

  std::vector<Json> postprocess(const Tensors& outputs, const PredictOptions& options) const override {
    options.refuse_beam();
    return objective().predictions(outputs.at(0), options);
  }
};

}  // namespace

void ImageClassificationOptions::describe(Fields& fields) {
  ClassifierOptions::describe(fields);
  fields.add("metrics", metrics,
             "The metrics that are reported next to the loss, unless multi_label is true. Evaluations also report "
             "macro_f1 and balanced_accuracy");
}

std::unique_ptr<Task> ImageClassificationOptions::build(const Task::Context& context) const {
  ImageSchema::from(context.schema);
  return std::make_unique<ImageTask>(multi_label ? make_multi_label_objective(*this, context.schema)
                                                 : make_class_objective(*this, metrics, context.schema));
}

std::unique_ptr<Task> ImageRegressionOptions::build(const Task::Context& context) {
  ImageSchema::from(context.schema);
  return std::make_unique<ImageTask>(make_regression_objective(context.schema));
}

}  // namespace stoker
