#include "stoker/inference/predictor.h"

#include "stoker/checkpoint/selection.h"
#include "stoker/data/images/picture_reader.h"
#include "stoker/data/tensor_files.h"
#include "stoker/formats/own_folders.h"
#include "stoker/inference/saved_model.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

template <class Interface>
const Interface& task_as(const Task& task) {
  if (const auto* found = dynamic_cast<const Interface*>(&task)) return *found;
  throw InputError("this run's task makes no predictions; fine-tune the model on labelled data first");
}

Location location_of(const std::string& text) {
  Location location;
  Codec<Location>::read({Value::scalar(text), "the run"}, {}, location);
  return location;
}

}  // namespace

Predictor::Predictor(const std::string& from, PredictOptions options, const Registry& registry)
    : options_(std::move(options)) {
  if (is_single_model(from)) {
    Source{Value::scalar(from), from}.blame([&] { load(SavedModel::of(location_of(from), registry)); });
  } else {
    load(SavedModel::of(select_checkpoint(expand_home(from)), registry));
  }
}

Predictor::Predictor(const Checkpoint& checkpoint, PredictOptions options, const Registry& registry)
    : options_(std::move(options)) {
  load(SavedModel::of(checkpoint, registry));
}

bool Predictor::is_single_model(const std::string& from) {
  const Location location = location_of(from);
  return location.is_on_hub() ||
         (!is_run_folder(location.text) && location.first_file({"config.json", "adapter_config.json"}));
}

void Predictor::load(SavedModel saved) {
  saved_ = std::make_shared<SavedModel>(std::move(saved));
  if (options_.is_for_language_model() && !is_language_model())
    throw InputError("--max-tokens, --temperature, --top-p, --seed and --system are only for language models");
  // An empty input makes a task that cannot predict with these options throw before any input is read.
  if (ImageSchema::is_kind_of(saved_->schema)) {
    const ImageSchema images = ImageSchema::from(saved_->schema);
    task_as<ImagePostprocessor>(*saved_->task).postprocess({at::empty({0, std::ssize(images.classes)})}, options_);
    pictures_ = std::make_shared<PictureReader>(images, saved_->transforms);
  } else {
    answer({});
  }

  const LazyStateDict state = saved_->weights();
  Model& model = *saved_->model;
  install_caching_allocator();
  use_threads(available_cores());
  Tensors all;
  for (const nn::Parameter& parameter : model.parameters()) all.push_back(parameter.tensor.requires_grad_(false));
  for (const auto& [name, buffer] : model.buffers()) all.push_back(buffer);
  // On a GPU, widening the weights at each token would take longer than reading wider ones.
  if (saved_->is_bf16 && options_.device.is_cpu()) store_as_base(model, nn::StorageFormat::kBf16);
  model.assign(state);
  use_device(options_.device);
  for (const at::Tensor& tensor : all) tensor.set_data(tensor.detach().to(options_.device));
  model.set_training(false);
}

bool Predictor::is_language_model() const { return dynamic_cast<const ChatPredictor*>(saved_->task.get()) != nullptr; }

const TableRequest& Predictor::table_request() const { return saved_->table; }

std::string Predictor::reply(std::vector<ChatMessage>& messages,
                             const std::function<void(std::string_view)>& stream) const {
  if (!is_language_model()) throw InputError("only a language model can chat; use stoker predict for this run");
  const at::NoGradGuard no_gradients;
  return task_as<ChatPredictor>(*saved_->task).reply(*saved_->model, messages, options_, stream);
}

std::vector<Json> Predictor::predict(const std::vector<std::string>& inputs) const {
  constexpr size_t kInputsPerBatch = 32;
  std::vector<Json> answers;
  std::vector<Query> queries;
  for (int64_t number = 0; const std::string& input : inputs) {
    queries.push_back({input, fmt::format("input {}", number + 1), number});
    if (++number == std::ssize(inputs) || queries.size() == kInputsPerBatch)
      std::ranges::move(answer(std::exchange(queries, {})), std::back_inserter(answers));
  }
  return answers;
}

std::vector<Json> Predictor::answer(std::span<const Query> queries) const {
  const at::NoGradGuard no_gradients;
  return pictures_ ? classify(queries)
                   : task_as<TextPredictor>(*saved_->task).predict(*saved_->model, queries, options_);
}

bool Predictor::takes_tensors() const {
  return !takes_pictures() && dynamic_cast<const TensorPredictor*>(saved_->task.get()) != nullptr;
}

Tensors Predictor::run(const Tensors& inputs) const {
  task_as<TensorPredictor>(*saved_->task);
  const at::NoGradGuard no_gradients;
  Tensors moved;
  for (const at::Tensor& input : inputs) moved.push_back(move_to(input, at::device(options_.device).dtype(at::kFloat)));
  Tensors outputs = saved_->model->forward(moved);
  for (at::Tensor& output : outputs) output = output.cpu();
  return outputs;
}

void Predictor::run(const fs::path& file, const std::function<void(const Tensors& outputs)>& use) const {
  constexpr int64_t kSamplesPerBatch = 32;
  const auto* task = dynamic_cast<const TensorPredictor*>(saved_->task.get());
  if (task == nullptr)
    throw InputError("{} holds tensors, and only a run of the task supervised takes those", file.string());
  const Batch all{read_columns(file, task->input_columns())};
  for (int64_t first = 0; first < all.size(); first += kSamplesPerBatch) {
    Tensors inputs;
    for (const auto& [name, tensor] : all.slice(first, std::min(first + kSamplesPerBatch, all.size())).tensors)
      inputs.push_back(tensor);
    use(run(inputs));
  }
}

std::vector<Json> Predictor::describe(const Tensors& outputs) const {
  return task_as<ImagePostprocessor>(*saved_->task).postprocess(outputs, options_);
}

std::vector<Json> Predictor::classify(std::span<const Query> queries) const {
  std::vector<Json> answers(queries.size());
  Tensors images(queries.size());
  at::parallel_for(0, std::ssize(queries), 1, [&](int64_t begin, int64_t end) {
    for (auto i = static_cast<size_t>(begin); std::cmp_less(i, end); ++i) {
      answers[i] = {{"file", queries[i].text}};
      try {
        images[i] = pictures_->read(queries[i].text);
      } catch (const InputError& error) {
        answers[i]["error"] = error.what();
      }
    }
  });
  std::erase_if(images, [](const at::Tensor& image) { return !image.defined(); });
  if (images.empty()) return answers;

  const Batch batch{{{"images", at::cat(images).contiguous(at::MemoryFormat::ChannelsLast)}}};
  const std::vector<Json> guesses =
      task_as<ImagePostprocessor>(*saved_->task)
          .postprocess(saved_->model->forward(saved_->task->inputs(batch.to(at::device(options_.device)))), options_);
  for (size_t next = 0; Json& answer : answers) {
    if (!answer.contains("error")) answer.update(guesses.at(next++));
  }
  return answers;
}

}  // namespace stoker
