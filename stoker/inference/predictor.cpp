#include "stoker/inference/predictor.h"

#include "stoker/checkpoint/pretrained.h"
#include "stoker/data/text/conversations.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/recipe/continuation.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/threads.h"
#include "stoker/tasks/language_tasks.h"

namespace stoker {
namespace {

template <class Interface>
const Interface& task_as(const Task& task) {
  if (const auto* found = dynamic_cast<const Interface*>(&task)) return *found;
  throw InputError("this run's task makes no predictions; those of classifiers, translation and language models do");
}

}  // namespace

Predictor::Predictor(const Checkpoint& checkpoint, const Registry& registry, const PredictOptions& options)
    : options_(options) {
  const Recipe recipe = recipe_of(checkpoint, registry);
  const Json& schema = checkpoint.state().at("schema");
  data_ = Source{recipe.write(), ""}.at("data");
  task_ = recipe.build_task(schema);
  model_ = recipe.model.build({schema});
  if (options.is_for_language_model() && !is_language_model())
    throw InputError("--max-tokens, --temperature, --top-p, --seed and --system are only for language models");
  // Predict on an empty input, so that a task that cannot predict with these options throws before any input is read.
  if (ImageSchema::is_kind_of(schema)) {
    const ImageSchema images = ImageSchema::from(schema);
    task_as<ImagePostprocessor>(*task_).postprocess({at::empty({0, std::ssize(images.classes)})}, options);
    TransformList transforms;
    if (const Source written = recipe.source.at("data.transforms.eval"); !written.value.is_null())
      Codec<TransformList>::read(written, registry, transforms);
    pictures_.emplace(images, transforms);
  } else {
    predict({});
  }
  load(trained_weights(checkpoint, *model_), /*keeps_bf16=*/false);
}

Predictor::Predictor(const Location& from, const Registry& registry, PredictOptions options)
    : options_(std::move(options)) {
  Source{Value::scalar(from.text), from.text}.blame([&] {
    const Pretrained pretrained(from);
    const Json found = pretrained.schema();
    if (!LanguageSchema::describes(found))
      throw OptionError("", "is not a run, and not a language model with a tokenizer.json; give the folder of a run");
    LanguageSchema text = LanguageSchema::from(found);
    if (text.samples != LanguageSchema::Samples::kText) text = text.for_conversations(LanguageSchema::Samples::kChat);
    const Json schema = text.json();

    const std::string type = pretrained.model_type(registry);
    Value architecture = pretrained.architecture(type, *adapter_of(registry.find(Model::kKind, type)->adapter()));
    architecture.set("type", Value::scalar(type));
    Choice<Model> choice;
    Codec<Choice<Model>>::read({architecture, "model"}, registry, choice);
    task_ = LanguageModelingOptions().build({schema});
    model_ = choice.build({schema});
    predict({});
    load(pretrained.load(*model_, pretrained.import_options(schema)), pretrained.is_bf16());
  });
}

void Predictor::load(const LazyStateDict& state, bool keeps_bf16) {
  install_caching_allocator();
  use_threads(available_cores());
  Tensors all;
  for (const nn::Parameter& parameter : model_->parameters()) all.push_back(parameter.tensor.requires_grad_(false));
  for (const auto& [name, buffer] : model_->buffers()) all.push_back(buffer);
  // On a GPU, widening the weights at each token would take longer than reading wider ones.
  if (keeps_bf16 && options_.device.is_cpu()) store_as_base(*model_, nn::StorageFormat::kBf16);
  model_->assign(state);
  use_device(options_.device);
  for (const at::Tensor& tensor : all) tensor.set_data(tensor.detach().to(options_.device));
  model_->set_training(false);
}

TableRequest Predictor::table_request() const {
  TableRequest request{.encoding = {.option = "--encoding"}, .keeps_all_columns = true};
  for (const Value& column : data_.at("text").value.items) request.columns.push_back(column.text);
  if (is_language_model()) {
    const Value prompt = data_.at("prompt").value;
    if (!prompt.is_null() && prompt.text != "auto") request.columns = {prompt.text};
    request.possible_columns = conversations::usual_columns();
  } else if (request.columns.empty()) {
    request.columns = {data_.at("columns.0").value.is_null() ? "text" : data_.at("columns.0").value.text};
  }
  if (const Value encoding = data_.at("encoding").value; encoding.is_scalar()) request.encoding.name = encoding.text;
  return request;
}

std::string Predictor::reply(std::vector<ChatMessage>& messages,
                             const std::function<void(std::string_view)>& stream) const {
  if (!is_language_model()) throw InputError("only a language model can chat; use stoker predict for this run");
  const at::NoGradGuard no_gradients;
  return task_as<ChatPredictor>(*task_).reply(*model_, messages, options_, stream);
}

std::vector<Json> Predictor::predict(std::span<const Query> queries) const {
  const at::NoGradGuard no_gradients;
  return pictures_ ? classify(*pictures_, queries) : task_as<TextPredictor>(*task_).predict(*model_, queries, options_);
}

std::vector<Json> Predictor::classify(const PictureReader& reader, std::span<const Query> queries) const {
  std::vector<Json> answers(queries.size());
  Tensors images(queries.size());
  at::parallel_for(0, std::ssize(queries), 1, [&](int64_t begin, int64_t end) {
    for (auto i = static_cast<size_t>(begin); std::cmp_less(i, end); ++i) {
      answers[i] = {{"file", queries[i].text}};
      try {
        images[i] = reader.read(queries[i].text);
      } catch (const InputError& error) {
        answers[i]["error"] = error.what();
      }
    }
  });
  std::erase_if(images, [](const at::Tensor& image) { return !image.defined(); });
  if (images.empty()) return answers;

  const Batch batch{{{"images", at::cat(images).contiguous(at::MemoryFormat::ChannelsLast)}}};
  const std::vector<Json> guesses = task_as<ImagePostprocessor>(*task_).postprocess(
      model_->forward(task_->inputs(batch.to(at::device(options_.device)))), options_);
  for (size_t next = 0; Json& answer : answers) {
    if (!answer.contains("error")) answer.update(guesses.at(next++));
  }
  return answers;
}

}  // namespace stoker
