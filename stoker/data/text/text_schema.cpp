#include "stoker/data/text/text_schema.h"

#include "stoker/base/error.h"
#include "stoker/formats/text_file.h"

namespace stoker {

Json TextSchema::json() const {
  return {{"kind", "text"},
          {"max_length", max_length},
          {"segments", segments},
          {"classes", classes},
          {"class_counts", class_counts},
          {"lowercase", tokenizer->lowercases()},
          {"vocabulary", tokenizer->vocabulary()}};
}

TextSchema TextSchema::from(const Json& schema) {
  if (schema.value("kind", "") != "text")
    throw OptionError("", "needs text, which the data is not; choose another from `stoker list`");
  return {
      std::make_shared<WordPiece>(schema.at("vocabulary"), schema.at("lowercase").get<bool>(), "the saved vocabulary"),
      schema.at("max_length"), schema.at("segments"), schema.at("classes"), schema.at("class_counts")};
}

std::shared_ptr<const WordPiece> load_tokenizer(const Location& location, std::optional<bool> lowercase) {
  const bool is_file = !location.is_on_hub() && fs::is_regular_file(location.text);
  const std::optional<fs::path> file = is_file ? location.text : location.file("vocab.txt");
  if (!file)
    throw OptionError("vocab", "must be a vocab.txt, or a folder or model that has one; got {}", location.text);
  const Location folder = is_file ? Location{fs::path(location.text).parent_path()} : location;
  if (const auto settings = folder.file("tokenizer_config.json"); settings && !lowercase) {
    if (const Json given = read_json_object(*settings).value("do_lower_case", Json()); given.is_boolean())
      lowercase = given.get<bool>();
  }
  return std::make_shared<WordPiece>(read_text(*file), lowercase, *file);
}

}  // namespace stoker
