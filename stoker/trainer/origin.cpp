#include "stoker/trainer/origin.h"

#include "stoker/data/images/image.h"
#include "stoker/data/images/preprocessing.h"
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
    throw OptionError("",
                      "must be a file or folder that exists, or hf://ORG/NAME; got {}. A run that has started goes on "
                      "without it, by `stoker train RUN`",
                      from.text);
  return fs::is_directory(from.text) ? from : Location{fs::path(from.text).parent_path()};
}

std::optional<fs::path> file_of_weights(const Location& folder) {
  const auto file = folder.file(Checkpoint::kModelFile);
  return file ? file : folder.file("pytorch_model.bin");
}

std::optional<Checkpoint> checkpoint_of(const Location& from) {
  const Location folder = folder_of(from);
  if (from.is_on_hub()) return std::nullopt;
  const bool is_plain = folder.text != from.text || file_of_weights(folder);
  return is_plain && !folder.file(Checkpoint::kStateFile) ? std::nullopt
                                                          : std::optional(select_checkpoint(folder.text));
}

/// Of a checkpoint that a recipe made.
Source recipe_in(const Checkpoint& checkpoint) {
  return {parse_yaml(checkpoint.state().value("recipe", ""), checkpoint.folder()), ""};
}

std::optional<Preprocessing> preprocessing_of(const Location& from) {
  if (const auto checkpoint = checkpoint_of(from)) {
    const Json schema = checkpoint->state().value("schema", Json());
    if (!ImageSchema::is_kind_of(schema)) return std::nullopt;
    return Preprocessing{parse_yaml(schema.at("train_size").dump(), checkpoint->folder()),
                         recipe_in(*checkpoint).at("data.transforms.eval").value};
  }
  const auto config = folder_of(from).file("config.json");
  return config ? Preprocessing::in_config(*config) : std::nullopt;
}

/// These two look at a recipe before it has been read.
std::optional<Location> named_in(const Source& recipe, const Registry& registry) {
  const Source given = recipe.at("init.from");
  std::optional<Location> from;
  if (given.value.is_scalar() && given.value.text != "none")
    Codec<std::optional<Location>>::read(given, registry, from);
  return from;
}

std::string type_of(const Source& component) {
  return component.value.is_scalar() ? component.value.text : component.at("type").value.text;
}

}  // namespace

fs::path weights(const Location& from) {
  if (folder_of(from).text != from.text) return from.text;
  if (const auto checkpoint = checkpoint_of(from)) return checkpoint->folder() / Checkpoint::kModelFile;
  if (const auto file = file_of_weights(from)) return *file;
  throw OptionError("", "must have a {}; {} has none", Checkpoint::kModelFile, from.text);
}

Json schema(const Location& from) {
  if (const auto checkpoint = checkpoint_of(from)) return checkpoint->state().value("schema", Json());
  const Location folder = folder_of(from);
  if (const auto file = folder.file(PairSchema::kVocabularyFile)) return PairSchema{load_sentence_piece(*file)}.json();
  return folder.file("vocab.txt") ? TextSchema{load_tokenizer(folder)}.json() : Json();
}

void inherit_architecture(Value& recipe, const Registry& registry) {
  const Source source{recipe, ""};
  const Value model = source.at("model").value;
  const std::string type = type_of(source.at("model"));
  const std::optional<Location> from = named_in(source, registry);
  const bool is_bert = type == BertOptions::kName;
  if (!from || (!is_bert && type != TransformerOptions::kName) || !source.at("model.size").value.is_null()) return;

  Value inherited = source.at("init.from").blame([&] {
    if (const auto checkpoint = checkpoint_of(*from)) return recipe_in(*checkpoint).at("model").value;
    const auto config = is_bert ? folder_of(*from).file("config.json") : std::nullopt;
    return config ? bert_options_in(read_json_object(*config), *config) : Value::map();
  });
  merge(inherited, model.is_scalar() ? nest("type", model) : model);
  inherited.origin = model.origin;
  recipe.set("model", inherited);
}

void inherit_preprocessing(Value& recipe, const Registry& registry) {
  const Source source{recipe, ""};
  const std::optional<Location> from = named_in(source, registry);
  const auto set = registry.find(DataSource::kKind, type_of(source.at("data")));
  const Value own_steps = source.at("data.transforms.train").value;
  if (!from || !set || own_steps.is_list()) return;
  const Value usual = Source{set->write(Selection::kAll), ""}.at("transforms.train").value;
  if (!usual.is_list()) return;
  const auto preprocessing = source.at("init.from").blame([&] { return preprocessing_of(*from); });
  if (!preprocessing) return;

  Value transforms = preprocessing->applied_to(usual);
  if (!own_steps.is_null()) transforms.erase("eval");  // It is to follow the change.
  if (const Value own = source.at("data.transforms").value; !own.is_null()) merge(transforms, own);
  Value data = source.at("data").value;
  if (data.is_scalar()) data = nest("type", data);
  data.set("transforms", transforms);
  recipe.set("data", data);
}

}  // namespace stoker::origin
