#pragma once

#include <string>
#include <vector>

#include "stoker/models/model.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

struct ImportOptions {
  Patterns ignored;                       ///< Selects tensors to leave out, on either side.
  std::vector<std::string> classes;       ///< The model's, if it is a classifier.
  std::vector<std::string> file_classes;  ///< What the rows of the file's head stand for, if that is known.
  bool has_foreign_head = false;          ///< The file's head does not choose one class, but scores or tags.
  uint64_t seed = 0;                      ///< For the rows of classes that the file does not know.
};

/// Feeds weights that were trained elsewhere, by the model's `ImportRules`. A prefix that all of the file's names
/// share, such as `module.`, is dropped. The rows of a classifier's head are matched by class name. Heads that do not
/// carry over are logged, and any other difference is an `InputError` that lists the names. The file must outlive the
/// feed.
TensorFeed import_weights(const Model& model, const TensorReader& reader, const ImportOptions& options = {});

}  // namespace stoker
