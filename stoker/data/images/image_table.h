#pragma once

#include "stoker/data/images/image_file_options.h"
#include "stoker/data/split_source.h"
#include "stoker/data/table_labels.h"

namespace stoker {

struct ImageTableOptions {
  using Kind = DataSource;
  static constexpr auto kName = "image_table";
  static constexpr auto kHelp =
      "The paths of image files, with their labels or numbers, in a CSV, TSV, JSON or Parquet table";

  SplitFileOptions tables;
  Columns image;
  TableLabelOptions labels;
  std::optional<fs::path> root;
  Encoding encoding = Encoding::of_data();
  ImageFileOptions files;

  ImageTableOptions();
  void describe(Fields& fields);
  void complete() { files.complete(); }
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

/// Returns the file that a table's `cell` names, relative to `folder`. Backslashes separate folders, as on Windows,
/// unless there is a file with them in its name.
fs::path image_in_cell(std::string_view cell, const fs::path& folder);

}  // namespace stoker
