#include "stoker/text/bpe/settings_file.h"

#include "stoker/base/json.h"
#include "stoker/base/unicode.h"

namespace stoker::bpe {

const SortedJson& member(const SortedJson& object, const std::string& key) {
  static const SortedJson kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

SettingsFile::SettingsFile(std::string_view text, std::string name) : name_(std::move(name)) {
  if (!is_nested_too_deeply(text)) root_ = SortedJson::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!root_.is_object())
    throw InputError("{} must hold one valid JSON object; download or save the tokenizer again", name_);
}

void SettingsFile::refuse(std::string_view setting, std::string_view needed, const SortedJson& given) const {
  throw InputError(
      "{}: {} must be {}; got {:.100}. Choose a model whose tokenizer is like that of GPT-2, Llama, Mistral or Qwen",
      name_, setting, needed, printable(given.dump()));
}

void SettingsFile::reject(std::string_view setting, std::string_view needed, const SortedJson& given) const {
  throw InputError("{}: {} must be {}; got {:.100}. Download or save the tokenizer again", name_, setting, needed,
                   printable(given.dump()));
}

}  // namespace stoker::bpe
