#pragma once

#include <memory>

#include "stoker/base/files.h"
#include "stoker/config/options.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

namespace stoker {

/// Any PyTorch module, as `torch.export.save` wrote it. Its tensors keep their names, and start with the file's values.
struct ExportedOptions {
  using Kind = Model;
  static constexpr auto kName = "exported";
  static constexpr auto kHelp = "Any PyTorch module, from a file that torch.export.save wrote";

  fs::path file;
  std::optional<fs::path> eval_file;
  std::optional<std::string> checksum;

  void describe(Fields& fields);
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
