#pragma once

#include <span>

#include "stoker/data/dataset.h"

namespace stoker {

/// What models and tasks need to know about samples that are plain tensors: the inputs, followed by the targets.
struct TensorSchema {
  struct Column {
    std::string name;
    at::ScalarType dtype = at::kFloat;
    std::vector<int64_t> shape;  ///< That of one sample.

    /// Returns the shape of a batch.
    std::vector<int64_t> shape_for(int64_t samples) const;
    bool operator==(const Column&) const = default;
  };

  std::vector<Column> columns;
  size_t targets = 1;

  std::span<const Column> inputs() const { return std::span(columns).first(columns.size() - targets); }

  /// Describes the tensors of a batch.
  static TensorSchema of(const Batch& batch, size_t targets = 1);
  /// Returns the entries that describe the tensors in a data set's schema.
  Json json() const;
  /// Whether the schema is that of `data: tensors`. The schema of `OwnData` has the same entries.
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "tensors"; }
  static TensorSchema from(const Json& schema);
};

}  // namespace stoker
