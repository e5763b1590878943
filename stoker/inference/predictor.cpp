#include "stoker/inference/predictor.h"

#include "stoker/recipe/continuation.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

template <class Interface>
const Interface& task_as(const Task& task) {
  if (const auto* found = dynamic_cast<const Interface*>(&task)) return *found;
  throw InputError("this run's task makes no predictions; those of classifiers and of translation do");
}

}  // namespace

Predictor::Predictor(const Checkpoint& checkpoint, const Registry& registry, const PredictOptions& options)
    : options_(options),
      recipe_(recipe_of(checkpoint, registry)),
      task_(recipe_.task.build({checkpoint.state().at("schema")})),
      model_(recipe_.model.build({checkpoint.state().at("schema")})) {
  // Predict on an empty input, so that a task that cannot predict with these options throws before any input is read.
  if (const Json& schema = checkpoint.state().at("schema"); ImageSchema::is_kind_of(schema)) {
    const ImageSchema images = ImageSchema::from(schema);
    task_as<ImagePostprocessor>(*task_).postprocess({at::empty({0, std::ssize(images.classes)})}, options);
    TransformList transforms;
    if (const Source written = recipe_.source.at("data.transforms.eval"); !written.value.is_null())
      Codec<TransformList>::read(written, registry, transforms);
    pictures_.emplace(images, transforms);
  } else {
    predict({});
  }
  install_caching_allocator();
  use_threads(available_cores());
  const SafetensorsReader weights(checkpoint.model_file());
  model_->assign(state_dict_for(model_->metadata(), weights));
  use_device(options.device);
  for (const auto& [name, tensor] : model_->state()) tensor.set_data(tensor.detach().to(options.device));
  model_->set_training(false);
}

TableRequest Predictor::table_request() const {
  const Source data = Source{recipe_.write(), ""}.at("data");
  TableRequest request{.encoding = {.option = "--encoding"}, .keeps_all_columns = true};
  for (const Value& column : data.at("text").value.items) request.columns.push_back(column.text);
  if (request.columns.empty())
    request.columns = {data.at("columns.0").value.is_null() ? "text" : data.at("columns.0").value.text};
  if (const Value encoding = data.at("encoding").value; encoding.is_scalar()) request.encoding.name = encoding.text;
  return request;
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
