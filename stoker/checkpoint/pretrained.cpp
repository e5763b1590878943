#include "stoker/checkpoint/pretrained.h"

#include "stoker/base/text.h"
#include "stoker/checkpoint/programs.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/data/images/image.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/schema_tokenizer.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/formats/hub.h"
#include "stoker/formats/own_folders.h"
#include "stoker/formats/safetensors.h"
#include "stoker/formats/shards.h"
#include "stoker/formats/text_file.h"
#include "stoker/formats/yaml.h"
#include "stoker/models/auto_model.h"

namespace stoker {
namespace {

std::optional<fs::path> find_weights(const Location& folder) {
  return folder.first_file(
      {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"});
}

LazyStateDict keeping_alive(const std::shared_ptr<const TensorReader>& reader, LazyStateDict state) {
  for (auto& entry : state) entry.second = [reader, load = entry.second] { return load(); };
  return state;
}

/// Returns PEFT's configuration, if `folder` has that in place of a whole model.
std::optional<fs::path> find_peft_config(const Location& folder) {
  try {
    return folder.file("config.json") ? std::nullopt : folder.file(AdapterRecord::kPeftConfigFile);
  } catch (const NotCached&) {
    return std::nullopt;  // The cache has the weights of a model without a configuration, or the error comes later.
  }
}

Json optional_json_file(const Location& folder, const std::string& name) {
  try {
    const std::optional<fs::path> file = folder.file(name);
    Json content = file ? parse_json(read_text(*file)) : Json();
    if (content.is_discarded())
      throw InputError("{} is not valid JSON; download or save the model again", file.value_or("").string());
    return content;
  } catch (const NotCached&) {
    return nullptr;  // Most models have no such file, and the cache may be from a time when nobody asked for it.
  }
}

/// Returns the files of the export in `folder`, apart from a GGUF file. There are none if Stoker did not write it.
std::vector<std::string> files_of_export(const fs::path& folder) {
  if (!fs::exists(folder / kExportFile)) return {};
  std::vector<std::string> names{kExportFile};
  const Json listed = read_json_object(folder / kExportFile).value("files", Json());
  for (const auto& [name, checksums] : listed.items()) {
    if (is_plain_relative_path(name) && !name.ends_with(".gguf") && fs::is_regular_file(folder / name))
      names.push_back(name);
  }
  return names;
}

/// Returns the recipe in a checkpoint. It is null for a checkpoint from a program's own loop.
Source recipe_in(const Checkpoint& checkpoint) {
  Value recipe = parse_yaml(checkpoint.state().value("recipe", ""), checkpoint.folder());
  use_kept_programs(recipe, run_of_checkpoint(checkpoint.folder()));
  return {recipe, ""};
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

Pretrained::Pretrained(Location from, int depth) : from_(std::move(from)), folder_(from_) {
  if (!from_.is_on_hub() && !fs::exists(from_.text))
    throw OptionError("", "must be a file or folder that exists, or hf://ORG/NAME; got {}", from_.text);
  if (const auto peft = find_peft_config(from_)) {
    open_adapter(AdapterRecord::in_peft_config(*peft), depth);
    return;
  }
  if (from_.is_on_hub()) return;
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
  if (const auto record = checkpoint_ ? AdapterRecord::in(*checkpoint_) : std::nullopt) open_adapter(*record, depth);
}

Pretrained::Pretrained(const Checkpoint& checkpoint)
    : from_{checkpoint.folder()}, folder_(from_), checkpoint_(checkpoint) {
  if (const auto record = AdapterRecord::in(checkpoint)) open_adapter(*record, 0);
}

void Pretrained::open_adapter(const AdapterRecord& record, int depth) {
  constexpr int kMostAdapters = 16;
  if (depth == kMostAdapters)
    throw InputError("{} is on top of {} adapters, or names itself as its base; export a merged model", from_.text,
                     depth);
  adapter_ = record.settings;
  if (!record.base) return;
  if (!checkpoint_) {
    base_ = std::make_shared<Pretrained>(Pretrained(*record.base, depth + 1));
    return;
  }
  const fs::path own = checkpoint_->folder();
  const fs::path kept = (own.filename() == kBaseFolder ? own : run_of_checkpoint(own)) / kBaseFolder;
  for (const Location& place : {Location{kept}, *record.base}) {
    if (!place.is_on_hub() && !fs::exists(place.text)) continue;
    base_ = std::make_shared<Pretrained>(Pretrained(place, depth + 1));
    if (base_->checksum() == record.base_checksum) return;
  }
  throw InputError(
      "{} holds only adapters, and their base, {}, {}. Restore the weights that they were trained on, or link to them "
      "from {}",
      own.string(), record.base->text, base_ ? "has changed" : "is missing", kept.string());
}

void Pretrained::keep_as_base_of(const fs::path& run) const {
  if (from_.is_on_hub() || fs::exists(fs::symlink_status(run / kBaseFolder))) return;
  const fs::path folder = checkpoint_ ? checkpoint_->folder() : fs::path(folder_.text);
  const std::vector<std::string> names =
      checkpoint_ ? std::vector<std::string>{Checkpoint::kModelFile, Checkpoint::kOptimizerFile, Checkpoint::kStateFile}
                  : files_of_export(folder);
  if (names.empty()) return;
  Staged kept(run / kBaseFolder);
  make_folder(kept.path());
  for (const std::string& name : names) {
    make_folder((kept.path() / name).parent_path());
    std::error_code unlinkable;
    fs::create_hard_link(folder / name, kept.path() / name, unlinkable);
    if (unlinkable) fs::copy_file(folder / name, kept.path() / name);
  }
  if (base_) base_->keep_as_base_of(kept.path());
  kept.publish();
}

fs::path Pretrained::weights_path() const {
  if (checkpoint_) return checkpoint_->model_file()->path();
  if (folder_.text != from_.text) return from_.text;
  if (adapter_) {
    if (const auto file = folder_.first_file({AdapterRecord::kPeftWeightsFile, "adapter_model.bin"})) return *file;
    throw OptionError("", "has {}, but no {}", AdapterRecord::kPeftConfigFile, AdapterRecord::kPeftWeightsFile);
  }
  const std::optional<fs::path> file = find_weights(folder_);
  if (!file)
    throw OptionError("", "must have a model.safetensors or pytorch_model.bin, whole or in shards; {} has none",
                      from_.text);
  return *file;
}

std::shared_ptr<const TensorReader> Pretrained::open_weights() const {
  if (checkpoint_) return std::make_unique<SafetensorsReader>(checkpoint_->model_file());
  const fs::path path = weights_path();
  for (const std::string& shard : is_shard_index(path) ? shard_names(path) : std::set<std::string>()) {
    if (!folder_.file(shard))
      throw OptionError("", "lacks {}, which {} lists; get all the shards", shard, path.string());
  }
  return TensorReader::open(path);
}

LazyStateDict Pretrained::load(const Model& model, const ImportOptions& options) const {
  const std::shared_ptr<const TensorReader> reader = root().open_weights();
  return keeping_alive(reader, import_weights(model, *reader, options));
}

bool Pretrained::is_bf16() const {
  return !adapter_ && std::ranges::all_of(open_weights()->entries(), [](const TensorEntry& entry) {
    return entry.shape.size() != 2 || entry.dtype == "BF16" || entry.dtype == "I64";
  });
}

Location Pretrained::pinned() const {
  if (checkpoint_) return {resolve_path(checkpoint_->folder().string())};
  return from_.is_on_hub() ? Location{split(from_.text, '@').front() + "@" + fingerprint()} : from_;
}

std::string Pretrained::checksum() const {
  if (checkpoint_) return checkpoint_->fingerprint();
  const fs::path path = weights_path();
  open_weights();  // This downloads any shards.
  Crc32c sum = crc32c_of(path);
  for (const std::string& shard : is_shard_index(path) ? shard_names(path) : std::set<std::string>())
    sum.add(crc32c_of(path.parent_path() / shard).hex());
  if (adapter_) sum.add(fmt::format("{} {}", adapter_->scale, base_->checksum()));
  return sum.hex();
}

std::string Pretrained::fingerprint() const {
  // The folder of a hub model is named after the commit hash.
  return from_.is_on_hub() ? weights_path().parent_path().filename().string() : checksum();
}

ModelConfig Pretrained::config() const {
  if (base_ && !checkpoint_) return base_->config();
  const std::optional<fs::path> file = checkpoint_ ? std::nullopt : folder_.file("config.json");
  return file ? ModelConfig{read_json_object(*file), *file, std::bind_front(optional_json_file, folder_)}
              : ModelConfig();
}

Value Pretrained::recorded_model() const {
  if (checkpoint_) return recipe_in(*checkpoint_).at("model").value;
  if (base_) return base_->recorded_model();
  const ModelConfig file = config();
  const Json model = file.json.value("model", Json());
  const Json type = model.is_object() ? model.value("type", Json()) : Json();
  if (!type.is_string() || type == AutoModelOptions::kName) return {};
  Value recipe = nest("model", parse_yaml(dump(model), file.place));
  use_kept_programs(recipe, fs::path(file.place).parent_path());
  return *recipe.find("model");
}

Json Pretrained::schema() const {
  if (checkpoint_) return checkpoint_->state().value("schema", Json());
  if (const auto file = folder_.file(SentencePiece::kModelFile); file && !folder_.file("vocab.txt"))
    return PairSchema{load_sentence_piece(*file)}.json();
  if (const std::optional<LanguageSchema> language = LanguageSchema::at(folder_)) return language->json();
  if (const auto tokenizer = load_encoder_tokenizer(folder_)) return TextSchema{tokenizer}.json();
  return base_ ? base_->schema() : Json();
}

std::string Pretrained::model_type(const Registry& registry) const {
  if (const Value model = recorded_model(); !model.is_null()) return Source{model, ""}.at("type").value.text;
  const ModelConfig found = config();
  if (found.json.empty())
    throw OptionError("",
                      "has no config.json from which model: auto could take the architecture; name the model instead");
  std::vector<std::string> supported;
  for (const std::string& name : registry.names(Model::kKind)) {
    const auto adapter = adapter_of(registry.find(Model::kKind, name)->adapter());
    if (adapter->recognizes(found)) return name;
    std::ranges::copy(adapter->architectures(), std::back_inserter(supported));
  }
  throw OptionError("", "has {} architecture {:.100}, which Stoker does not support. Those that work are {}",
                    found.json.contains("model_type") ? "transformers'" : "the",
                    dump(found.json.value("model_type", found.json.value("architecture", Json()))),
                    fmt::join(supported, ", "));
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
  if (base_) return base_->preprocessing();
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

std::vector<std::string> Pretrained::classes() const { return classes_in(checkpoint_ ? schema() : config().json); }

Target Pretrained::target() const {
  if (checkpoint_) return target_of(schema());
  const ModelConfig found = config();
  if (const Json own = found.json.value(kExportNotes, Json()); own.contains("target")) return target_of(own);
  const std::string architectures = dump(found.json.value("architectures", Json()));
  const Json problem = found.json.value("problem_type", Json());
  if (architectures.find("ForTokenClassification") != std::string::npos) return Target::kTags;
  if (problem == "multi_label_classification") return Target::kClasses;
  if (problem == "regression" || classes().size() == 1) return Target::kNumbers;
  return architectures.ends_with("Model\"]") && found.sibling("modules.json").is_array() ? Target::kEmbedding
                                                                                         : Target::kClass;
}

ImportOptions Pretrained::import_options(const Json& run_schema, const Patterns& ignored) const {
  ImportOptions options{ignored, classes_in(run_schema), classes()};
  options.has_foreign_head = !options.classes.empty() && target() != target_of(run_schema);
  if (target_of(run_schema) == Target::kNumbers && !options.has_foreign_head) {
    // A head for other numbers is replaced.
    options.has_foreign_head = options.classes != options.file_classes;
    options.scales = {checkpoint_ ? TargetScale::of(schema()) : TargetScale::none(options.classes.size()),
                      TargetScale::of(run_schema)};
  }
  options.trained_on = root().image_size();
  for (const Pretrained* level = this; level != nullptr; level = level->base()) {
    if (level->adapter_) options.adapters.insert(options.adapters.begin(), {level->open_weights(), *level->adapter_});
  }
  return options;
}

ImportOptions Pretrained::check(const Model& model, const Choice<Model>& choice, const Json& run_schema,
                                const Patterns& ignored) const {
  const ModelConfig found = config();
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
  return import_options(run_schema, ignored);
}

LazyStateDict trained_weights(const Checkpoint& checkpoint, const Model& model) {
  if (AdapterRecord::in(checkpoint)) {
    const Pretrained adapted(checkpoint);
    return adapted.load(model, adapted.import_options({}));
  }
  const auto reader = std::make_shared<const SafetensorsReader>(checkpoint.model_file());
  return keeping_alive(reader, state_dict_for(model.metadata(), *reader));
}

}  // namespace stoker
