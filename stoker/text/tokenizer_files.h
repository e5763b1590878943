#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "stoker/formats/location.h"
#include "stoker/text/wordpiece.h"

/// A WordPiece tokenizer in the files that transformers saves.
namespace stoker {

/// Loads a `tokenizer.json` or `vocab.txt`, or the one in a folder or a model on the hub, with the settings in the
/// files next to it. A setting that changes the ids and that Stoker does not have is refused by name. `lowercase`
/// overrides the files. Returns null if there is no such file.
std::shared_ptr<const WordPiece> load_tokenizer(const Location& location, std::optional<bool> lowercase = std::nullopt);

/// Returns `vocab.txt` and `tokenizer_config.json`, from which transformers builds the same tokenizer.
std::map<std::string, std::string> tokenizer_files(const WordPiece& tokenizer, int64_t max_length);

}  // namespace stoker
