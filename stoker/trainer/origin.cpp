#include "stoker/trainer/origin.h"

#include "stoker/formats/yaml.h"
#include "stoker/models/bert_options.h"
#include "stoker/models/transformer.h"
#include "stoker/trainer/saved_run.h"

namespace stoker::origin {
namespace {

/// Where the weights' companions lie.
Location folder_of(const Location& from) {
  if (from.is_on_hub()) return from;
  if (!fs::exists(from.text))
    throw OptionError("", "must be a file or folder that exists, or hf://ORG/NAME; got {}", from.text);
  return fs::is_directory(from.text) ? from : Location{fs::path(from.text).parent_path()};
}

std::optional<Checkpoint> checkpoint_of(const Location& from) {
  const Location folder = folder_of(from);
  if (from.is_on_hub()) return std::nullopt;
  const bool is_plain = folder.text != from.text || folder.file(Checkpoint::kModelFile);
  return is_plain && !folder.file(Checkpoint::kStateFile) ? std::nullopt
                                                          : std::optional(select_checkpoint(folder.text));
}

}  // namespace

fs::path weights(const Location& from) {
  if (folder_of(from).text != from.text) return from.text;
  if (const auto checkpoint = checkpoint_of(from)) return checkpoint->folder() / Checkpoint::kModelFile;
  if (const auto file = from.file(Checkpoint::kModelFile)) return *file;
  throw OptionError("", "must have a {}; {} has none", Checkpoint::kModelFile, from.text);
}

Json schema(const Location& from) {
  if (const auto checkpoint = checkpoint_of(from)) return checkpoint->state().at("schema");
  const Location folder = folder_of(from);
  if (const auto file = folder.file(PairSchema::kVocabularyFile)) return PairSchema{load_sentence_piece(*file)}.json();
  return folder.file("vocab.txt") ? TextSchema{load_tokenizer(folder)}.json() : Json();
}

void inherit_architecture(Value& recipe, const Registry& registry) {
  const Source source{recipe, ""};
  const Source given = source.at("init.from");
  const Value model = source.at("model").value;
  const std::string type = model.is_scalar() ? model.text : source.at("model.type").value.text;
  std::optional<Location> from;
  if (given.value.is_scalar() && given.value.text != "none")
    Codec<std::optional<Location>>::read(given, registry, from);
  const bool is_bert = type == BertOptions::kName;
  if (!from || (!is_bert && type != TransformerOptions::kName) || !source.at("model.size").value.is_null()) return;

  Value inherited = given.blame([&] {
    if (const auto checkpoint = checkpoint_of(*from))
      return Source{parse_yaml(checkpoint->state().at("recipe"), checkpoint->folder()), ""}.at("model").value;
    const auto config = is_bert ? folder_of(*from).file("config.json") : std::nullopt;
    return config ? bert_options_in(read_json_object(*config), *config) : Value::map();
  });
  merge(inherited, model.is_scalar() ? nest("type", model) : model);
  inherited.origin = model.origin;
  recipe.set("model", inherited);
}

}  // namespace stoker::origin
