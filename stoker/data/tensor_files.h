#pragma once

#include "stoker/data/split_source.h"
#include "stoker/data/tensor_schema.h"

namespace stoker {

/// Samples that are the rows of the tensors in safetensors files. They are read into memory.
struct TensorFileOptions : SplitFileOptions {
  static constexpr auto kName = "tensors";
  static constexpr auto kHelp = "Safetensors files whose tensors have a row for each sample, for the task supervised";

  std::optional<std::vector<std::string>> inputs;
  std::vector<std::string> targets{"target"};

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

/// Reads the tensors of `columns` from a file, and throws unless they have the columns' types and shapes.
NamedTensors read_columns(const fs::path& path, std::span<const TensorSchema::Column> columns);

}  // namespace stoker
