#include "stoker/inference/saved_model.h"

#include "stoker/data/table_columns.h"
#include "stoker/data/tensor_schema.h"
#include "stoker/data/text/conversations.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/formats/yaml.h"
#include "stoker/recipe/continuation.h"

namespace stoker {
namespace {

/// `data` is the recipe's section, or null if there is no recipe.
TableRequest request_for(const Json& schema, const Source& data) {
  TableRequest request{.encoding = {.option = "--encoding"}, .keeps_all_columns = true};
  if (const Value encoding = data.at("encoding").value; encoding.is_scalar()) request.encoding.name = encoding.text;
  std::vector<std::string>& columns = request.columns;
  if (LanguageSchema::describes(schema)) {
    if (const Value prompt = data.at("prompt").value; !prompt.is_null() && prompt.text != "auto")
      columns = {prompt.text};
    request.possible_columns = conversations::usual_columns();
    return request;
  }
  if (schema.contains("columns")) {
    columns = schema["columns"].get<TableColumns>().inputs;
  } else {
    for (const Value& column : data.at("text").value.items) columns.push_back(column.text);
  }
  if (target_of(schema) == Target::kEmbedding && !columns.empty()) columns.resize(1);
  if (target_of(schema) == Target::kTags) {
    const Value words = data.at("text").value;
    columns = {words.is_scalar() && words.text != "auto" ? words.text : "tokens"};
    request.list_columns = 1;
  }
  if (const Value source = data.at("columns.0").value; columns.empty() && !source.is_null()) columns = {source.text};
  if (columns.empty()) columns = {ImageSchema::is_kind_of(schema) ? "image" : "text"};
  return request;
}

/// Returns the names of the head's outputs. Where the files have none, they are the outputs' numbers.
std::vector<std::string> output_names(const Pretrained& pretrained) {
  std::vector<std::string> names = pretrained.classes();
  const Json config = pretrained.config().json;
  // transformers leaves out the names of two classes that were never named.
  const bool is_classifier = dump(config.value("architectures", Json())).find("Classification") != std::string::npos;
  const Json count = config.value("num_classes", Json(is_classifier ? 2 : 0));
  if (!names.empty() || !count.is_number_integer()) return names;
  for (int64_t i = 0; i < std::min(count.get<int64_t>(), int64_t{1'000'000}); ++i) names.push_back(std::to_string(i));
  return names;
}

/// Returns the longest input of an encoder from elsewhere, in tokens.
int64_t usual_max_length(const ModelConfig& config) {
  int64_t longest = 512;
  for (const Json& settings :
       {config.json, config.sibling("tokenizer_config.json"), config.sibling("sentence_bert_config.json")}) {
    for (const char* key : {"max_position_embeddings", "model_max_length", "max_seq_length"}) {
      if (settings.contains(key) && settings[key].is_number() && settings[key] >= 8 && settings[key] < longest)
        longest = settings[key];
    }
  }
  return longest;
}

Json schema_for_images(const Pretrained& pretrained, const Registry& registry, TransformList& transforms) {
  const std::optional<Preprocessing> preprocessing = pretrained.preprocessing();
  if (!preprocessing)
    throw OptionError(
        "",
        "has no tokenizer and no image preprocessing, so it is not a run, an export or a model that Stoker can run");
  ImageSchema images{.channels = 3};
  Codec<Size>::read({preprocessing->size, "the image size"}, registry, images.train_size);
  Codec<TransformList>::read({preprocessing->evaluation, "transforms"}, registry, transforms);
  images.source_size = images.eval_size = images.train_size;
  Json schema = images.json();
  const Json config = pretrained.config().json;
  for (const char* key : {"channels", "eval_size", "background"}) schema[key] = config.value(key, schema[key]);
  schema["channels"] = config.value("num_channels", schema["channels"]);
  return schema;
}

Json schema_for_prediction(const Pretrained& pretrained, const Registry& registry, TransformList& transforms) {
  Json schema = pretrained.schema();
  if (LanguageSchema::describes(schema)) {
    const LanguageSchema text = LanguageSchema::from(schema);
    return text.samples == LanguageSchema::Samples::kText
               ? schema
               : text.for_conversations(LanguageSchema::Samples::kChat).json();
  }
  const ModelConfig config = pretrained.config();
  if (Json notes = config.json.value(Pretrained::kExportNotes, Json()); TensorSchema::describes(notes)) return notes;
  if (schema.is_null()) schema = schema_for_images(pretrained, registry, transforms);
  if (PairSchema::describes(schema)) {
    schema["max_length"] = 256;
  } else {
    schema.update({{"target", pretrained.target()}, {"classes", output_names(pretrained)}});
    if (schema["classes"].empty() && pretrained.target() != Target::kEmbedding)
      throw OptionError("", "has no head with which to predict; fine-tune it first, with init.from");
  }
  if (TextSchema::describes(schema)) schema.update({{"max_length", usual_max_length(config)}, {"segments", 0}});
  if (const Json notes = config.json.value(Pretrained::kExportNotes, Json()); notes.is_object()) schema.update(notes);
  return schema;
}

/// Returns the `task` section of a recipe that predicts what the schema describes.
Json task_for(const Json& schema) {
  if (schema.contains("task")) return schema["task"];
  if (LanguageSchema::describes(schema)) return "language_modeling";
  if (PairSchema::describes(schema)) return "translation";
  const Target target = target_of(schema);
  if (target == Target::kTags) return "token_classification";
  if (target == Target::kEmbedding) return "text_embedding";
  const std::string inputs = ImageSchema::is_kind_of(schema) ? "image" : "text";
  if (target == Target::kNumbers) return inputs + "_regression";
  return {{"type", inputs + "_classification"}, {"multi_label", target == Target::kClasses}};
}

}  // namespace

SavedModel SavedModel::of(const Checkpoint& checkpoint, const Registry& registry) {
  const Recipe recipe = recipe_of(checkpoint, registry);
  SavedModel saved{checkpoint.state().at("schema")};
  saved.task = recipe.build_task(saved.schema);
  saved.model = recipe.model.build({saved.schema});
  if (const Source written = recipe.source.at("data.transforms.eval"); !written.value.is_null())
    Codec<TransformList>::read(written, registry, saved.transforms);
  saved.table = request_for(saved.schema, Source{recipe.write(), ""}.at("data"));
  saved.weights = [checkpoint, model = saved.model.get()] { return trained_weights(checkpoint, *model); };
  return saved;
}

SavedModel SavedModel::of(const Location& from, const Registry& registry) {
  const Pretrained pretrained(from);
  const std::string type = pretrained.model_type(registry);
  SavedModel saved;
  Choice<Task> task;
  Choice<Model> model;
  try {
    saved.schema = schema_for_prediction(pretrained, registry, saved.transforms);
    Value architecture = pretrained.architecture(type, *adapter_of(registry.find(Model::kKind, type)->adapter()));
    architecture.set("type", Value::scalar(type));
    Codec<Choice<Model>>::read({architecture, "model"}, registry, model);
    Codec<Choice<Task>>::read(Source{parse_yaml(dump({{"task", task_for(saved.schema)}}), from.text), ""}.at("task"),
                              registry, task);
    saved.task = task.build({saved.schema});
    saved.model = model.build({saved.schema});
    saved.table = request_for(saved.schema, {});
  } catch (const Json::exception& error) {
    throw OptionError("", "has a config.json that is not as it was written ({:.200}); export or download it again",
                      error.what());
  }
  saved.is_bf16 = LanguageSchema::describes(saved.schema) && pretrained.is_bf16();
  saved.weights = [pretrained, model, schema = saved.schema, &built = *saved.model] {
    ImportOptions options = pretrained.check(built, model, schema, {});
    options.file_classes = options.classes;
    LazyStateDict state = pretrained.load(built, options);
    for (const nn::Parameter& parameter : built.parameters()) {
      if (!state.contains(parameter.name))
        throw OptionError("", "has no weights for {}; fine-tune it first, with init.from", parameter.name);
    }
    return state;
  };
  return saved;
}

Json SavedModel::export_notes(const Recipe& recipe, const Json& schema) {
  if (TensorSchema::describes(schema)) {
    // An export has no loss file, so its description gets the one target that a built-in loss takes.
    TensorSchema tensors = TensorSchema::from(schema);
    tensors.columns.resize(tensors.inputs().size());
    tensors.columns.push_back({"target"});
    tensors.targets = 1;
    Json notes = tensors.json();
    notes.update({{"kind", schema["kind"]}, {"task", "supervised"}});
    return notes;
  }
  Json notes = {{"target", target_of(schema)}};
  for (const char* key : {"max_length", "segments", "source_size", "background"}) {
    if (schema.contains(key)) notes[key] = schema[key];
  }
  const TableRequest request = request_for(schema, Source{recipe.write(), ""}.at("data"));
  notes["columns"] = TableColumns{request.columns, {}};
  // These are the options that change a prediction.
  const Json options = Source{recipe.write(), ""}.at("task").value.json();
  notes["task"] = task_for(schema);
  for (const char* key : {"threshold", "beam", "length_penalty"}) {
    if (!options.contains(key)) continue;
    if (notes["task"].is_string()) notes["task"] = {{"type", notes["task"]}};
    notes["task"][key] = options[key];
  }
  return notes;
}

}  // namespace stoker
