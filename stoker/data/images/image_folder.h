#pragma once

#include "stoker/base/files.h"
#include "stoker/data/images/image_file_options.h"
#include "stoker/data/splits.h"

namespace stoker {

struct ImageFolderOptions : ImageFileOptions {
  using Kind = DataSource;
  static constexpr auto kName = "image_folder";
  static constexpr auto kHelp = "JPEG, PNG, WebP, BMP and TIFF files, with one folder for each class";

  fs::path root;
  SplitOptions splits;
  std::vector<std::string> classes;

  ImageFolderOptions();
  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

/// Returns a data source whose evaluation split is all the images in the class folders of `root`. They are prepared for
/// a model that was trained on any image set with `schema`, and evaluated with `transforms`.
std::unique_ptr<DataSource> make_image_eval_source(const fs::path& root, const Json& schema,
                                                   const TransformList& transforms, bool skip_unreadable);

}  // namespace stoker
