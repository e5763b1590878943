#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "stoker/formats/location.h"
#include "stoker/text/wordpiece.h"

/// Functions that read and write a WordPiece tokenizer in the file formats of transformers.
namespace stoker {

/// Loads a tokenizer from a `tokenizer.json` or `vocab.txt`, with the settings in the files next to it. `location` is
/// that file, a folder or a model on the hub. Returns null if there is no such file. If a setting would change the ids
/// and Stoker does not support it, this throws an error that names the setting. `lowercase` overrides the files.
std::shared_ptr<const WordPiece> load_tokenizer(const Location& location, std::optional<bool> lowercase = std::nullopt);

/// Returns `vocab.txt` and `tokenizer_config.json`, from which transformers builds the same tokenizer.
std::map<std::string, std::string> tokenizer_files(const WordPiece& tokenizer, int64_t max_length);

}  // namespace stoker
