#include "stoker/trainer/pretrained.h"

#include "stoker/base/text.h"
#include "stoker/data/images/image.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/formats/own_folders.h"
#include "stoker/formats/shards.h"
#include "stoker/formats/yaml.h"
#include "stoker/models/bert_options.h"
#include "stoker/models/transformer.h"
#include "stoker/text/tokenizer_files.h"
#include "stoker/trainer/saved_run.h"

namespace stoker {
namespace {

std::optional<fs::path> find_weights(const Location& folder) {
  return folder.first_file(
      {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"});
}

/// The recipe of a checkpoint that one made.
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
  if (TextSchema::describes(schema)) return TextSchema::from(schema).tokenizer->tokens();
  return PairSchema::describes(schema) ? PairSchema::from(schema).vocabulary->tokens() : std::vector<std::string>();
}

/// A vocabulary may fill the `[unused]` places of the weights' own, and may add tokens at its end.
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
                      fs::exists(fs::path(folder_.text) / "checkpoints");  // It may also hold an older export.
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
  if (from_.is_on_hub()) return path.parent_path().filename();  // The commit.
  Crc32c checksum = crc32c_of(path);
  for (const std::string& shard : is_shard_index(path) ? shard_names(path) : std::set<std::string>())
    checksum.add(crc32c_of(path.parent_path() / shard).hex());
  return checksum.hex();
}

std::pair<Json, std::string> Pretrained::config() const {
  const std::optional<fs::path> file = checkpoint_ ? std::nullopt : folder_.file("config.json");
  return {file ? read_json_object(*file) : Json::object(), file.value_or("")};
}

Json Pretrained::schema() const {
  if (checkpoint_) return checkpoint_->state().value("schema", Json());
  const bool is_bert = config().first.value("model_type", Json()) == BertOptions::kName;
  if (const auto file = is_bert ? std::nullopt : folder_.file(PairSchema::kVocabularyFile))
    return PairSchema{load_sentence_piece(*file)}.json();
  const std::shared_ptr<const WordPiece> tokenizer = load_tokenizer(folder_);
  return tokenizer ? TextSchema{tokenizer}.json() : Json();
}

Value Pretrained::architecture(const std::string& model_type) const {
  if (checkpoint_) {
    const Source model = recipe_in(*checkpoint_).at("model");
    return model.at("type").value.text == model_type ? model.value : Value::map();
  }
  const auto [settings, place] = config();
  if (model_type == TransformerOptions::kName) return transformer_options_in(settings, place);
  return model_type == BertOptions::kName && !place.empty() ? bert_options_in(settings, place) : Value::map();
}

std::optional<Preprocessing> Pretrained::preprocessing() const {
  if (checkpoint_) {
    const Json trained_on = schema();
    if (!ImageSchema::is_kind_of(trained_on)) return std::nullopt;
    return Preprocessing{parse_yaml(trained_on.at("train_size").dump(), checkpoint_->folder()),
                         recipe_in(*checkpoint_).at("data.transforms.eval").value};
  }
  const std::optional<fs::path> file = folder_.file("config.json");
  return file ? Preprocessing::in_config(*file) : std::nullopt;
}

ImportOptions Pretrained::check(const Model& model, const Value& model_options, const Json& run_schema,
                                const Patterns& ignored) const {
  const auto [settings, place] = config();
  ImportOptions options{ignored, classes_in(run_schema), classes_in(checkpoint_ ? schema() : settings)};
  const Json problem = settings.value("problem_type", Json());
  const bool tags_tokens =
      dump(settings.value("architectures", Json())).find("ForTokenClassification") != std::string::npos;
  options.has_foreign_head = tags_tokens || problem == "regression" || problem == "multi_label_classification";

  const Source ours{model_options, "model"};
  const std::string type = ours.at("type").value.text;
  if (type == BertOptions::kName) check_bert_config(settings, place, /*is_pretraining=*/options.classes.empty());
  // These options change what the weights compute, but no tensor's shape.
  const Source theirs{architecture(type), ""};
  for (const char* key : {"heads", "norm"}) {
    const std::string trained = theirs.at(key).value.text;
    const std::string given = ours.at(key).value.text;
    if (!model.import_rules.token_table.empty() && !trained.empty() && given != trained)
      throw OptionError("", "was trained with model.{} {}, and the recipe has {}; leave that key and model.size out",
                        key, trained, given);
  }

  const std::string& table = model.import_rules.token_table;
  if (!table.empty() && !selects(ignored, table)) check_vocabulary(tokens_in(run_schema), tokens_in(schema()), table);
  return options;
}

}  // namespace stoker
