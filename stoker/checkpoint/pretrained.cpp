#include "stoker/checkpoint/pretrained.h"

#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/data/images/image.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/schema_tokenizer.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/formats/own_folders.h"
#include "stoker/formats/safetensors.h"
#include "stoker/formats/shards.h"
#include "stoker/formats/yaml.h"
#include "stoker/models/auto_model.h"
#include "stoker/text/tokenizer_files.h"

namespace stoker {
namespace {

std::optional<fs::path> find_weights(const Location& folder) {
  return folder.first_file(
      {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"});
}

/// Returns the recipe in a checkpoint. It is null for a checkpoint from a program's own loop.
Source recipe_in(const Checkpoint& checkpoint) {
  return {parse_yaml(checkpoint.state().value("recipe", ""), checkpoint.folder()), ""};
}

/// Returns the names of a head's classes as transformers, timm and our exports record them; none if they are unknown.
std::vector<std::string> classes_in(const Json& record) {
  std::vector<std::string> names;
  const Json by_number = record.is_object() ? record.value("id2label", Json()) : Json();
  while (by_number.is_object() && by_number.value(std::to_string(names.size()), Json()).is_string())
    names.push_back(by_number[std::to_string(names.size())]);
  for (const char* key : {"classes", "label_names"}) {
    if (record.contains(key) && record[key].is_array() && std::ranges::all_of(record[key], &Json::is_string))
      record[key].get_to(names);
  }
  return names;
}

std::vector<std::string> tokens_in(const Json& schema) {
  const std::shared_ptr<const Tokenizer> tokenizer = tokenizer_in(schema);
  return tokenizer ? tokenizer->tokens() : std::vector<std::string>();
}

/// Throws unless the run's vocabulary (`ours`) matches that of the weights (`theirs`). The run may replace `[unused]`
/// tokens, and may append new ones.
void check_vocabulary(const std::vector<std::string>& ours, const std::vector<std::string>& theirs,
                      const std::string& table) {
  for (size_t id = 0; id < std::min(ours.size(), theirs.size()); ++id) {
    if (ours[id] == theirs[id] || theirs[id].starts_with("[unused")) continue;
    throw OptionError("",
                      "was trained with another vocabulary than data.vocab: token {} is {:?} for those weights and "
                      "{:?} in data.vocab. Leave data.vocab out, or learn new embeddings with init.ignore={}",
                      id, theirs[id], ours[id], table);
  }
}

}  // namespace

Pretrained::Pretrained(Location from) : from_(std::move(from)), folder_(from_) {
  if (from_.is_on_hub()) return;
  if (!fs::exists(from_.text))
    throw OptionError("", "must be a file or folder that exists, or hf://ORG/NAME; got {}", from_.text);
  const bool is_file = !fs::is_directory(from_.text);
  if (is_file) folder_.text = fs::path(from_.text).parent_path();
  const bool has_state = folder_.file(Checkpoint::kStateFile) && folder_.file(Checkpoint::kOptimizerFile);
  const bool is_run = is_run_folder(folder_.text) &&
                      // A run folder may also hold an older export.
                      fs::exists(fs::path(folder_.text) / "checkpoints");
  if (is_file ? has_state && from_.text.ends_with(Checkpoint::kModelFile)
              : has_state || is_run || !find_weights(folder_)) {
    if (has_state || is_run || !folder_.file("config.json")) checkpoint_ = select_checkpoint(folder_.text);
  }
}

fs::path Pretrained::weights_path() const {
  if (checkpoint_) return checkpoint_->model_file()->path();
  if (folder_.text != from_.text) return from_.text;
  const std::optional<fs::path> file = find_weights(folder_);
  if (!file)
    throw OptionError("", "must have a model.safetensors or pytorch_model.bin, whole or in shards; {} has none",
                      from_.text);
  return *file;
}

std::unique_ptr<TensorReader> Pretrained::open_weights() const {
  if (checkpoint_) return std::make_unique<SafetensorsReader>(checkpoint_->model_file());
  const fs::path path = weights_path();
  for (const std::string& shard : is_shard_index(path) ? shard_names(path) : std::set<std::string>()) {
    if (!folder_.file(shard))
      throw OptionError("", "lacks {}, which {} lists; get all the shards", shard, path.string());
  }
  return TensorReader::open(path);
}

std::string Pretrained::fingerprint() const {
  if (checkpoint_) return checkpoint_->fingerprint();
  const fs::path path = weights_path();
  if (from_.is_on_hub()) return path.parent_path().filename();  // The folder is named after the commit hash.
  Crc32c checksum = crc32c_of(path);
  for (const std::string& shard : is_shard_index(path) ? shard_names(path) : std::set<std::string>())
    checksum.add(crc32c_of(path.parent_path() / shard).hex());
  return checksum.hex();
}

ModelConfig Pretrained::config() const {
  const std::optional<fs::path> file = checkpoint_ ? std::nullopt : folder_.file("config.json");
  return file ? ModelConfig{read_json_object(*file), *file} : ModelConfig();
}

Value Pretrained::recorded_model() const {
  if (checkpoint_) return recipe_in(*checkpoint_).at("model").value;
  const auto [settings, place] = config();
  const Json model = settings.value("model", Json());
  const Json type = model.is_object() ? model.value("type", Json()) : Json();
  return type.is_string() && type != AutoModelOptions::kName ? parse_yaml(dump(model), place) : Value();
}

Json Pretrained::schema() const {
  if (checkpoint_) return checkpoint_->state().value("schema", Json());
  if (const auto file = folder_.file(SentencePiece::kModelFile); file && !folder_.file("vocab.txt"))
    return PairSchema{load_sentence_piece(*file)}.json();
  const std::shared_ptr<const WordPiece> tokenizer = load_tokenizer(folder_);
  return tokenizer ? TextSchema{tokenizer}.json() : Json();
}

std::string Pretrained::model_type(const Registry& registry) const {
  if (const Value model = recorded_model(); !model.is_null()) return Source{model, ""}.at("type").value.text;
  const ModelConfig found = config();
  if (found.json.empty())
    throw OptionError("",
                      "has no config.json from which model: auto could take the architecture; name the model instead");
  std::vector<std::string> names = registry.names(Model::kKind);
  for (const std::string& name : names) {
    if (adapter_of(registry.find(Model::kKind, name)->adapter())->recognizes(found)) return name;
  }
  std::erase(names, AutoModelOptions::kName);
  throw OptionError("", "has {} architecture {:.100}, which Stoker does not support. Stoker's own models are {}",
                    found.json.contains("model_type") ? "transformers'" : "the",
                    dump(found.json.value("model_type", found.json.value("architecture", Json()))),
                    fmt::join(names, ", "));
}

Value Pretrained::architecture(const std::string& type, const CheckpointAdapter& adapter) const {
  Value model = recorded_model();
  if (Source{model, ""}.at("type").value.text == type) return model;
  return checkpoint_ ? Value::map() : adapter.options_from(config());
}

std::optional<Preprocessing> Pretrained::preprocessing() const {
  if (checkpoint_) {
    const Json trained_on = schema();
    if (!ImageSchema::is_kind_of(trained_on)) return std::nullopt;
    return Preprocessing{parse_yaml(trained_on.at("train_size").dump(), checkpoint_->folder()),
                         recipe_in(*checkpoint_).at("data.transforms.eval").value};
  }
  const std::optional<fs::path> file = folder_.file("config.json");
  if (auto own = file ? Preprocessing::in_config(*file) : std::nullopt) return own;
  if (!file) return std::nullopt;
  if (const auto processor = folder_.file("preprocessor_config.json"))
    return Preprocessing::in_image_processor(*processor);
  if (!config().json.contains("image_size")) return std::nullopt;
  throw OptionError("",
                    "has no preprocessor_config.json, which says how the model's images are resized and normalised. "
                    "Save the image processor into that folder too, or give data.transforms.train");
}

std::vector<int64_t> Pretrained::image_size() const {
  const Json described = checkpoint_ ? schema() : config().json;
  for (const char* place : {"/train_size", "/image_size", "/pretrained_cfg/input_size"}) {
    const Json size = described.is_object() ? described.value(Json::json_pointer(place), Json()) : Json();
    const Json sides = size.is_array() ? size : Json{size, size};
    const auto is_side = [](const Json& side) { return side.is_number_integer() && side > 0 && side <= kMaxImageSide; };
    if (sides.size() >= 2 && std::ranges::all_of(sides, is_side)) return {sides[sides.size() - 2], sides.back()};
  }
  return {};
}

ImportOptions Pretrained::check(const Model& model, const Choice<Model>& choice, const Json& run_schema,
                                const Patterns& ignored) const {
  const ModelConfig found = config();
  ImportOptions options{ignored, classes_in(run_schema), classes_in(checkpoint_ ? schema() : found.json)};
  const Json problem = found.json.value("problem_type", Json());
  const bool tags_tokens =
      dump(found.json.value("architectures", Json())).find("ForTokenClassification") != std::string::npos;
  options.has_foreign_head = tags_tokens || problem == "regression" || problem == "multi_label_classification";
  options.trained_on = image_size();

  const auto adapter = adapter_of(choice.adapter());
  adapter->check(found, run_schema);
  const Source ours{Codec<Choice<Model>>::write(choice, Selection::kAll), ""};
  const Source theirs{architecture(std::string(choice.name()), *adapter), ""};
  for (const std::string& key : adapter->fixed_options()) {
    const Value trained = theirs.at(key).value;
    const Value given = ours.at(key).value;
    if (!trained.is_null() && given.json() != trained.json())
      throw OptionError(
          "",
          "was trained with model.{} {}, and the recipe has {}; leave that key out, and model.size too if it is set",
          key, trained.text, given.text);
  }

  const std::string& table = model.import_rules.token_table;
  if (!table.empty() && !selects(ignored, table)) check_vocabulary(tokens_in(run_schema), tokens_in(schema()), table);
  return options;
}

}  // namespace stoker
