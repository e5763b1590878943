#pragma once

#include "stoker/base/files.h"
#include "stoker/data/images/transform.h"
#include "stoker/data/splits.h"

namespace stoker {

struct ImageFolderOptions {
  using Kind = DataSource;
  static constexpr auto kName = "image_folder";
  static constexpr auto kHelp = "JPEG, PNG, WebP and BMP files, in a folder for each class";

  fs::path root;
  SplitOptions splits;
  TransformOptions transforms;
  bool skip_unreadable = false;
  std::optional<int64_t> cache;

  ImageFolderOptions();
  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
