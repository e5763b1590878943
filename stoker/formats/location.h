#pragma once

#include <optional>
#include <string>

#include "stoker/base/codec.h"
#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// A path, or a model on the Hugging Face hub: `hf://ORG/NAME`, with `@REVISION` after it if not `main`.
struct Location {
  std::string text;

  bool is_on_hub() const { return text.starts_with("hf://"); }
  /// A file of the folder or the hub's model; empty if it has none of that name.
  std::optional<fs::path> file(const std::string& name) const { return first_file({name}); }
  /// The first of several files that it has.
  std::optional<fs::path> first_file(const std::vector<std::string>& names) const;
};

template <>
struct Codec<Location> {
  static std::string expected() { return "a path, or hf://ORG/NAME"; }
  static void read(const Source& source, const Registry& registry, Location& target);
  static Value write(const Location& location, Selection /*selection*/) { return Value::scalar(location.text); }
};

/// A file that holds one JSON object, such as a `config.json`.
Json read_json_object(const fs::path& path);

}  // namespace stoker
