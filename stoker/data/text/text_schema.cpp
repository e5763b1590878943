#include "stoker/data/text/text_schema.h"

#include <mutex>

#include "stoker/base/error.h"
#include "stoker/base/unicode.h"
#include "stoker/data/dataset.h"
#include "stoker/text/roberta_tokenizer.h"
#include "stoker/text/tokenizer_files.h"

namespace stoker {
namespace {

/// Returns the tokenizer of these files. Parsing XLM-RoBERTa's takes half a second, so the latest one is kept.
std::shared_ptr<const EncoderTokenizer> roberta_tokenizer_of(const RobertaTokenizer::Files& files,
                                                             const std::string& place) {
  static std::mutex mutex;
  static std::shared_ptr<const RobertaTokenizer> latest;
  const std::scoped_lock lock(mutex);
  if (!latest || latest->files(0) != files) latest = std::make_shared<RobertaTokenizer>(files, place);
  return latest;
}

std::shared_ptr<const EncoderTokenizer> encoder_tokenizer_in(const Json& schema) {
  if (schema.contains("tokenizer")) return roberta_tokenizer_of(schema["tokenizer"], "the saved tokenizer");
  WordPiece::Settings settings{.lowercase = schema.at("lowercase").get<bool>(),
                               .split_chinese = schema.value("split_chinese", true),
                               .added = schema.value("added_tokens", std::vector<WordPiece::AddedToken>())};
  if (const Json strips = schema.value("strip_accents", Json()); !strips.is_null())
    settings.strip_accents = strips.get<bool>();
  return std::make_shared<WordPiece>(schema.at("vocabulary"), settings, "the saved vocabulary");
}

}  // namespace

Json TextSchema::json() const {
  Json schema = {{"kind", "text"},       {"target", target},   {"max_length", max_length},
                 {"segments", segments}, {"classes", classes}, {"class_counts", class_counts}};
  const auto* pieces = dynamic_cast<const WordPiece*>(tokenizer.get());
  if (pieces == nullptr) {
    schema["tokenizer"] = tokenizer->files(0);
    return schema;
  }
  const std::optional<bool> strip_accents = pieces->settings().strip_accents;
  schema.update({{"lowercase", pieces->normalization().lowercase},
                 {"strip_accents", strip_accents ? Json(*strip_accents) : Json()},
                 {"split_chinese", pieces->settings().split_chinese},
                 {"added_tokens", pieces->settings().added},
                 {"vocabulary", pieces->vocabulary()}});
  return schema;
}

TextSchema TextSchema::from(const Json& schema) {
  if (!describes(schema))
    throw OptionError(
        "", "is for text, but the data is not text. Change one of them, or init.from if it chooses the model");
  return {encoder_tokenizer_in(schema), schema.at("max_length"),    schema.at("segments"), schema.at("classes"),
          schema.at("class_counts"),    !began_in_format_1(schema), target_of(schema)};
}

std::vector<int32_t> TextSchema::encode(std::string_view text) const {
  return tokenizer->encode(uses_nfc ? to_nfc(text) : std::string(text));
}

const WordPiece& TextSchema::word_piece() const {
  if (const auto* pieces = dynamic_cast<const WordPiece*>(tokenizer.get())) return *pieces;
  throw OptionError("vocab",
                    "must be a WordPiece vocabulary for pre-training. RoBERTa and XLM-RoBERTa can only be fine-tuned");
}

std::shared_ptr<const EncoderTokenizer> load_encoder_tokenizer(const Location& location,
                                                               std::optional<bool> lowercase) {
  if (const auto files = RobertaTokenizer::find_files(location)) return roberta_tokenizer_of(*files, location.text);
  return load_tokenizer(location, lowercase);
}

}  // namespace stoker
