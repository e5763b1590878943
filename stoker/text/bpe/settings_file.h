#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "stoker/base/error.h"

namespace stoker::bpe {

/// JSON with sorted keys. Stoker's usual type searches its keys one by one, which is too slow for a vocabulary.
using SortedJson = nlohmann::json;

/// Returns the value of `key`, or null if `object` is no object or lacks that key.
const SortedJson& member(const SortedJson& object, const std::string& key);

/// One of a tokenizer's JSON files, which words the errors about its settings.
class SettingsFile {
 public:
  /// Parses `text`, which must be a JSON object. `name` identifies the file in errors.
  SettingsFile(std::string_view text, std::string name);

  const std::string& name() const { return name_; }
  const SortedJson& root() const { return root_; }

  /// Throws an `InputError` which says that Stoker needs `setting` to be `needed`.
  [[noreturn]] void refuse(std::string_view setting, std::string_view needed, const SortedJson& given) const;
  /// Throws an `InputError` which says that the file is damaged, because `setting` is not `needed`.
  [[noreturn]] void reject(std::string_view setting, std::string_view needed, const SortedJson& given) const;

  /// Calls `work`, and turns its failure to find a key or a type into an `InputError`.
  template <class Work>
  void read(const Work& work) const {
    try {
      work();
    } catch (const SortedJson::exception& error) {
      throw InputError("{} is not as transformers writes it ({:.200}); save the tokenizer again", name_, error.what());
    }
  }

 private:
  std::string name_;
  SortedJson root_;
};

}  // namespace stoker::bpe
