#pragma once

#include "stoker/config/options.h"
#include "stoker/data/dataset.h"
#include "stoker/formats/encoding.h"

namespace stoker {

/// Some of a table's columns, by name or by number. In a recipe they are one column, a list, or `auto`, which leaves
/// `names` empty.
struct Columns {
  std::vector<std::string> names;
  /// Whether a single column is written without a list. A run's default folder is a hash of what is written.
  bool is_bare = true;
};

template <>
struct Codec<Columns> {
  static std::string expected() { return "a column, a list of columns, or auto"; }
  static void read(const Source& source, const Registry& registry, Columns& target);
  static Value write(const Columns& columns, Selection selection);
};

/// The columns of a table that hold the model's inputs and its labels.
struct TableColumns {
  enum class Inputs : uint8_t { kTexts, kImages };

  std::vector<std::string> inputs;
  std::vector<std::string> labels;

  /// Fills in whichever list is empty, from the checkpoint's schema or else from the first rows of `file`, and logs
  /// what it chose. If more than one choice is plausible, it throws an `OptionError` that lists the columns.
  TableColumns completed(Inputs kind, const std::function<fs::path()>& file, const Encoding& encoding,
                         const DataSource::Context& context) const;
  /// Returns the inputs, followed by the labels.
  std::vector<std::string> all() const;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(TableColumns, inputs, labels)
};

}  // namespace stoker
