#include "stoker/inference/export.h"

#include <cstring>
#include <set>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/pretrained.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/schema_tokenizer.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/inference/export_folder.h"
#include "stoker/inference/gguf_export.h"
#include "stoker/inference/saved_model.h"
#include "stoker/models/onnx_builder.h"
#include "stoker/models/target_scale.h"
#include "stoker/recipe/continuation.h"

namespace stoker {
namespace {

/// A checkpoint that is being exported.
struct Trained {
  const Checkpoint& checkpoint;
  Recipe recipe;
  const Json& schema = checkpoint.state().at("schema");

  ExportFiles model_files() const {
    ExportFiles files = adapter_of(recipe.model.adapter())->export_files(recipe.write().json(), schema);
    if (const auto file = files.find("config.json"); file != files.end() && !LanguageSchema::describes(schema)) {
      Json config = parse_json(file->second);
      config[Pretrained::kExportNotes] = SavedModel::export_notes(recipe, schema);
      file->second = dump(config, 2) + "\n";
    }
    return files;
  }

  bool is_regression() const { return target_of(schema) == Target::kNumbers; }

  /// Makes the output layer of a regression predict the numbers in their own units.
  LazyStateDict without_scale(LazyStateDict state, const Model& model) const {
    if (is_regression())
      rescale_output_layer(state, model, TargetScale::of(schema), TargetScale::none(schema.at("classes").size()));
    return state;
  }

  LazyStateDict weights(const Model& model) const { return without_scale(trained_weights(checkpoint, model), model); }
};

/// Writes the tensors of `state` that `metadata` lists, one at a time, with the floating-point ones in `type`.
void write_as(const fs::path& path, NamedTensors metadata, const LazyStateDict& state, std::optional<ExportType> type) {
  const at::ScalarType floats =
      std::array{at::kFloat, at::kHalf, at::kBFloat16}.at(static_cast<size_t>(type.value_or(ExportType::kF32)));
  for (auto& [name, tensor] : metadata) {
    if (tensor.is_floating_point()) tensor = kernels::placeholder(tensor.sizes(), floats);
  }
  TensorStream stream = TensorStream::of(std::move(metadata));
  stream.for_each = [&](const TensorStream::Sink& sink) {
    for (const auto& [name, like] : stream.metadata) {
      const at::Tensor exact = state.at(name)();
      const at::Tensor rounded = exact.to(like.dtype());
      if (floats == at::kHalf && !rounded.isinf().equal(exact.isinf()))
        throw InputError("{} has values that are too large for f16; choose --type bf16", name);
      sink(rounded);
    }
  };
  write_tensors(path, stream);
}

ExportContents for_transformers(const Trained& trained, std::optional<ExportType> type) {
  const auto write = [&trained, type](const fs::path& path) {
    if (trained.recipe.lora || type || trained.is_regression()) {
      const std::unique_ptr<Model> model = trained.recipe.model.build({trained.schema});
      write_as(path, model->metadata(), trained.weights(*model), type);
      return;
    }
    File copy = File::create(path);
    trained.checkpoint.model_file()->stream([&](std::string_view piece) { copy.write(piece); });
    copy.sync();
  };
  return {Checkpoint::kModelFile, write, trained.model_files()};
}

Json peft_task_type(const Json& schema) {
  if (LanguageSchema::describes(schema)) return "CAUSAL_LM";
  if (PairSchema::describes(schema)) return "SEQ_2_SEQ_LM";
  if (target_of(schema) == Target::kTags) return "TOKEN_CLS";
  if (target_of(schema) == Target::kEmbedding) return "FEATURE_EXTRACTION";
  return TextSchema::describes(schema) && !schema.at("classes").empty() ? Json("SEQ_CLS") : Json();
}

Json peft_config(const Trained& trained, const LoraOptions& lora, const Location& base) {
  const std::unique_ptr<Model> model = trained.recipe.build_model({trained.schema});
  std::set<std::string> adapted;
  std::set<std::string> whole;
  bool is_transposed = false;
  for (const nn::Parameter& parameter : model->parameters()) {
    const std::string module = parameter.name.substr(0, parameter.name.rfind('.'));
    const std::vector<std::string>& heads = model->import_rules.heads;
    const auto head = std::ranges::find_if(heads.rbegin(), heads.rend(),
                                           [&](const std::string& name) { return selects({name}, parameter.name); });
    is_transposed |= parameter.is_transposed;
    if (is_adapter_matrix(parameter.name)) {
      adapted.insert(model->import_rules.name_in_peft(module.substr(0, module.rfind('.'))));
    } else if (!parameter.is_base) {
      whole.insert(head == heads.rend() ? model->import_rules.name_in_peft(module) : *head);
    }
  }
  const std::vector<std::string> on_hub =
      base.is_on_hub() ? split(base.text.substr(std::strlen("hf://")), '@') : std::vector<std::string>();
  const double alpha = lora.alpha.value_or(2 * lora.rank);
  return {{"peft_type", "LORA"},
          {"task_type", peft_task_type(trained.schema)},
          {"base_model_name_or_path", on_hub.empty() ? base.text : on_hub.front()},
          {"revision", on_hub.empty() ? Json() : Json(on_hub.back())},
          {"r", lora.rank},
          {"lora_alpha", alpha == std::floor(alpha) ? Json(std::llround(alpha)) : Json(alpha)},
          {"lora_dropout", lora.dropout},
          {"target_modules", adapted},
          {"modules_to_save", whole.empty() ? Json() : Json(whole)},
          {"fan_in_fan_out", is_transposed},
          {"inference_mode", true}};
}

/// Returns where PEFT is to find the base. The original is better than the run's own links, which go with the run.
Location lasting_place_of(const Pretrained& base, const Checkpoint& checkpoint) {
  const Location original = AdapterRecord::in(checkpoint).value_or(AdapterRecord()).base.value_or(base.pinned());
  const bool has_changed = original.text != base.pinned().text &&
                           !(original.file("config.json") && Pretrained(original).checksum() == base.checksum());
  return has_changed ? base.pinned() : original;
}

ExportContents for_peft(const Trained& trained, std::optional<ExportType> type) {
  const Pretrained adapted(trained.checkpoint);
  if (!trained.recipe.lora || adapted.base() == nullptr)
    throw InputError("--format peft needs a run with lora and init.from; leave it out to export the whole model");
  if (!adapted.base()->is_plain_model()) {
    throw InputError(
        "PEFT cannot load the base of these adapters, {}; leave out --format peft to export the whole model",
        adapted.base()->pinned().text);
  }
  if (trained.recipe.base_format() != nn::StorageFormat::kFull &&
      (trained.recipe.base_format() == nn::StorageFormat::kInt8 || !adapted.base()->is_bf16()))
    log::warn("the adapters were trained on a rounded base, so they give slightly other results on the original one");

  const std::shared_ptr<const Tokenizer> tokenizer = tokenizer_in(trained.schema);
  ExportFiles files = tokenizer ? tokenizer->files(trained.schema.at("max_length")) : ExportFiles();
  files[AdapterRecord::kPeftConfigFile] =
      dump(peft_config(trained, *trained.recipe.lora, lasting_place_of(*adapted.base(), trained.checkpoint)), 2) + "\n";
  const auto write = [&trained, type](const fs::path& path) {
    const SafetensorsReader file(trained.checkpoint.model_file());
    NamedTensors metadata;
    LazyStateDict state;
    const std::unique_ptr<Model> model = trained.recipe.model.build({trained.schema});
    const TensorSources sources = sources_in(file);
    LazyStateDict saved;
    for (const auto& [name, source] : sources) saved[name] = source.load;
    for (const auto& [name, load] : trained.without_scale(saved, *model)) {
      const std::string key = "base_model.model." + model->import_rules.name_in_peft(name);
      metadata.emplace_back(key, kernels::placeholder(sources.at(name).shape, at::kFloat));
      state[key] = load;
    }
    write_as(path, metadata, state, type);
  };
  return {AdapterRecord::kPeftWeightsFile, write, files};
}

/// A state dict as a file of float32 tensors.
class StateDictReader final : public TensorReader {
 public:
  StateDictReader(const fs::path& path, const NamedTensors& metadata, LazyStateDict state)
      : TensorReader(path), state_(std::move(state)) {
    for (const auto& [name, tensor] : metadata) add({name, "F32", tensor.sizes().vec()});
  }

 private:
  void read_at(size_t number, std::span<char> buffer) const override {
    const TensorEntry& entry = entries().at(number);
    at::from_blob(buffer.data(), entry.shape, at::kFloat).copy_(state_.at(entry.name)());
  }

  LazyStateDict state_;
};

ExportContents for_llama_cpp(const Trained& trained, std::optional<ExportType> type) {
  if (!LanguageSchema::describes(trained.schema)) throw InputError("--format gguf is only for language models");
  const auto write = [&trained, type](const fs::path& path) {
    const std::unique_ptr<Model> model = trained.recipe.model.build({trained.schema});
    const StateDictReader weights(trained.checkpoint.folder(), model->metadata(), trained.weights(*model));
    constexpr std::array kTypes{GgufType::kF32, GgufType::kF16, GgufType::kBf16, GgufType::kQ8_0};
    write_gguf(parse_json(trained.model_files().at("config.json")), weights,
               *LanguageSchema::from(trained.schema).tokenizer,
               kTypes.at(static_cast<size_t>(type.value_or(ExportType::kF32))), path);
  };
  return {kGgufFile, write};
}

ExportContents for_onnx(const Trained& trained, std::optional<ExportType> type) {
  if (type.value_or(ExportType::kF32) != ExportType::kF32)
    throw InputError("--format onnx writes only f32; leave out --type");
  const std::shared_ptr<const Model> model = trained.recipe.model.build({trained.schema});
  if (!model->build_onnx)
    throw InputError("--format onnx is for Stoker's text encoders and image models, and this run's model is {}",
                     trained.recipe.model.name());
  const auto write = [&trained, model](const fs::path& path) {
    OnnxBuilder graph(trained.weights(*model));
    model->build_onnx(graph);
    graph.write(path);
  };
  return {"model.onnx", write, trained.model_files()};
}

}  // namespace

std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry,
                                      const ExportOptions& options) {
  if (options.type == ExportType::kQ8 && options.format != ExportFormat::kGguf)
    throw InputError("--type q8_0 needs --format gguf; the other formats take f32, f16 or bf16");
  const Trained trained{checkpoint, recipe_of(checkpoint, registry)};
  constexpr std::array kFormats{for_transformers, for_peft, for_llama_cpp, for_onnx};
  ExportContents contents = kFormats.at(static_cast<size_t>(options.format))(trained, options.type);
  if (LanguageSchema::describes(trained.schema) && options.format != ExportFormat::kGguf) {
    const LanguageSchema text = LanguageSchema::from(trained.schema);
    if (text.samples == LanguageSchema::Samples::kText && text.tokenizer->chat_template())
      contents.others[LanguageSchema::kPlainTextFile] =
          "This file makes `stoker predict` continue a text instead of answering it.\n";
  }
  return write_export(contents, folder);
}

}  // namespace stoker
