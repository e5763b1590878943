#include "stoker/data/text/text_schema.h"

#include "stoker/base/error.h"
#include "stoker/base/unicode.h"
#include "stoker/data/dataset.h"

namespace stoker {

Json TextSchema::json() const {
  const std::optional<bool> strip_accents = tokenizer->settings().strip_accents;
  return {{"kind", "text"},
          {"max_length", max_length},
          {"segments", segments},
          {"classes", classes},
          {"class_counts", class_counts},
          {"lowercase", tokenizer->normalization().lowercase},
          {"strip_accents", strip_accents ? Json(*strip_accents) : Json()},
          {"split_chinese", tokenizer->settings().split_chinese},
          {"added_tokens", tokenizer->settings().added},
          {"vocabulary", tokenizer->vocabulary()}};
}

TextSchema TextSchema::from(const Json& schema) {
  if (!describes(schema))
    throw OptionError(
        "", "is for text, but the data is not text. Change one of them, or init.from if it chooses the model");
  WordPiece::Settings settings{.lowercase = schema.at("lowercase").get<bool>(),
                               .split_chinese = schema.value("split_chinese", true),
                               .added = schema.value("added_tokens", std::vector<WordPiece::AddedToken>())};
  if (const Json strips = schema.value("strip_accents", Json()); !strips.is_null())
    settings.strip_accents = strips.get<bool>();
  return {std::make_shared<WordPiece>(schema.at("vocabulary"), settings, "the saved vocabulary"),
          schema.at("max_length"),
          schema.at("segments"),
          schema.at("classes"),
          schema.at("class_counts"),
          !began_in_format_1(schema)};
}

std::vector<int32_t> TextSchema::encode(std::string_view text) const {
  return tokenizer->encode(uses_nfc ? to_nfc(text) : std::string(text));
}

}  // namespace stoker
