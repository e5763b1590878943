#pragma once

#include <optional>
#include <string>

#include "stoker/base/files.h"
#include "stoker/base/json.h"
#include "stoker/config/codec.h"

namespace stoker {

/// A local path, or a model on the Hugging Face hub: `hf://ORG/NAME`, or `hf://ORG/NAME@REVISION` if not `main`.
struct Location {
  std::string text;

  bool is_on_hub() const { return text.starts_with("hf://"); }
  /// Returns the local path of a file in the folder or hub model, or nothing if there is no file of that name.
  std::optional<fs::path> file(const std::string& name) const { return first_file({name}); }
  /// Returns the local path of the first of `names` that exists, or nothing if none does.
  std::optional<fs::path> first_file(const std::vector<std::string>& names) const;
};

template <>
struct Codec<Location> {
  static std::string expected() { return "a path, or hf://ORG/NAME"; }
  static void read(const Source& source, const Registry& registry, Location& target);
  static Value write(const Location& location, Selection /*selection*/) { return Value::scalar(location.text); }
};

/// Reads a file that must hold one JSON object, such as a `config.json`.
Json read_json_object(const fs::path& path);

}  // namespace stoker
