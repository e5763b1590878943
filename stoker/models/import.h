#pragma once

#include <string>
#include <vector>

#include "stoker/data/target.h"
#include "stoker/models/lora.h"
#include "stoker/models/model.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

struct ImportOptions {
  Patterns ignored;                       ///< Selects tensors to leave out, in the file and in the model.
  std::vector<std::string> classes;       ///< The model's classes, if it is a classifier.
  std::vector<std::string> file_classes;  ///< The classes of the file's head, if they are known.
  bool has_foreign_head = false;          ///< Whether the file's head is for another `Target` than the model's.
  std::vector<int64_t> trained_on;        ///< The [height, width] of the images that the file was trained on, or empty.
  uint64_t seed = 0;                      ///< The seed of the initial weights for classes that the file lacks.
  std::vector<SavedAdapter> adapters;     ///< Are merged into the file's weights, in this order.
  /// In a regression, the scale of the numbers that the file's head predicts, and that of the model's.
  std::optional<std::pair<TargetScale, TargetScale>> scales;
};

/// Returns a file's weights under the model's names, by the model's `ImportRules`. The file must outlive the result.
///
/// A prefix that all of the file's names share, such as `module.`, is dropped. The rows of a classifier's head are
/// matched by class name. A head that cannot be copied is left out and logged. Any other difference is an `InputError`
/// that lists the names.
LazyStateDict import_weights(const Model& model, const TensorReader& reader, const ImportOptions& options = {});

}  // namespace stoker
