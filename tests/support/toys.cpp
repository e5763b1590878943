#include "tests/support/toys.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>

#include <fstream>
#include <thread>

#include "stoker/data/batch_plan.h"
#include "stoker/data/images/transform.h"
#include "stoker/hooks/hook.h"
#include "stoker/kernels/ops.h"
#include "stoker/nn/split_layers.h"
#include "stoker/tasks/image_classification.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/simulated_gpu/simulated_gpu.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

constexpr int64_t kTokens = 32;
constexpr int64_t kVocabulary = 12;

class SequenceSet final : public Dataset {
 public:
  explicit SequenceSet(std::vector<int64_t> lengths) : lengths_(std::move(lengths)) {}

  int64_t size() const override { return std::ssize(lengths_); }
  Batch load(std::span<const Slot> slots) const override {
    const at::Tensor tokens = at::empty({std::ssize(slots), kTokens}, at::kLong);
    const at::Tensor labels = at::full_like(tokens, kernels::kNoLabel);
    for (int64_t row = 0; const Slot& slot : slots) {
      const int64_t length = lengths_.at(slot.index);
      if (length < 0) throw InputError("sample {} is broken", slot.index);
      tokens[row] = (at::arange(kTokens) * (slot.index + 1) + slot.index) % kVocabulary;
      labels[row].narrow(0, 0, length).copy_((tokens[row].narrow(0, 0, length) + 1) % kVocabulary);
      ++row;
    }
    return {{{"tokens", tokens}, {"labels", labels}}};
  }

 private:
  std::vector<int64_t> lengths_;
};

class Sequences final : public DataSource {
 public:
  using Kind = DataSource;
  static constexpr auto kName = "sequences";
  static constexpr auto kHelp = "";

  void describe(Fields& fields) {
    fields.add("lengths", lengths_, "");
    fields.add("train_samples", train_samples_, "");
  }
  std::unique_ptr<DataSource> build(const Context& /*context*/) const { return std::make_unique<Sequences>(*this); }

  Json schema() const override { return {{"kind", "tokens"}}; }
  std::string fingerprint() const override { return "sequences"; }
  std::shared_ptr<const Dataset> for_training() const override {
    std::vector<int64_t> first = lengths_;
    first.resize(train_samples_.value_or(std::ssize(lengths_)));
    return std::make_shared<SequenceSet>(first);
  }
  std::shared_ptr<const Dataset> for_evaluation(Split /*split*/) const override {
    return std::make_shared<SequenceSet>(lengths_);
  }

 private:
  std::vector<int64_t> lengths_;
  std::optional<int64_t> train_samples_;
};

class Tagging final : public Task {
 public:
  using Kind = Task;
  static constexpr auto kName = "tagging";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Task> build(const Context& /*context*/) { return std::make_unique<Tagging>(); }

  std::vector<double> denominators(const Batch& batch) const override {
    return {batch["labels"].ge(0).sum().item<double>()};
  }
  Tensors inputs(const Batch& batch) const override { return {batch["tokens"], batch["labels"].ge(0).sum(1)}; }
  Scores score(const Tensors& outputs, const Batch& batch) const override {
    return {{kernels::cross_entropy(outputs[0].flatten(0, 1), batch["labels"].flatten(), 0).loss_sum}};
  }
  Metrics metrics(const Totals& totals) const override {
    return {{"loss", totals.loss()}, {"perplexity", std::exp(totals.loss())}};
  }
};

struct Tagger {
  using Kind = Model;
  static constexpr auto kName = "tagger";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& /*context*/) {
    const auto module = std::make_shared<torch::nn::Module>();
    const at::Tensor table = module->register_parameter("table", at::randn({kVocabulary, 8}));
    module->register_parameter("decoder", table);
    module->register_parameter("unused", at::randn({3}));
    const at::Tensor frozen = module->register_parameter("frozen", at::randn({8}), /*requires_grad=*/false);
    const at::Tensor rare = module->register_parameter("rare", at::randn({8}));
    const auto hidden = module->register_module("hidden", torch::nn::Linear(8, 8));

    auto model = std::make_unique<Model>();
    model->add({"", module, [=](const Tensors& inputs) {
                  at::Tensor x = at::embedding(table, inputs[0]) + frozen;
                  if (const at::Tensor is_pair = inputs[1] == 2; is_pair.any().item<bool>())
                    x = x + is_pair.view({-1, 1, 1}) * rare;
                  return Tensors{at::matmul(at::tanh(hidden->forward(x)), table.t())};
                }});
    return model;
  }
};

struct DropoutNet {
  using Kind = Model;
  static constexpr auto kName = "dropout_net";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& /*context*/) {
    namespace stock = torch::nn;
    const stock::Sequential layers(stock::Conv2d(1, 4, 3), stock::BatchNorm2d(4), stock::ReLU(),
                                   stock::AdaptiveAvgPool2d(4), stock::Flatten(), stock::Dropout(0.3),
                                   stock::Linear(64, 10));
    auto model = std::make_unique<Model>();
    model->add("", layers.ptr());
    return model;
  }
};

struct SplitMlp {
  using Kind = Model;
  static constexpr auto kName = "split_mlp";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& context) {
    const auto hidden = nn::Division::of(context.tensor, "hidden", 25);
    const auto widen = std::make_shared<nn::ColumnLinear>(256, hidden, nn::Initializer::normal(0.05));
    auto model = std::make_unique<Model>();
    const auto narrow = std::make_shared<nn::RowLinear>(hidden, 10, nn::Initializer::normal(0.05));
    const at::Tensor offset = widen->register_parameter("offset", at::randn({10}));
    model->add({"widen", widen, [=](const Tensors& inputs) {
                  return Tensors{widen->forward(inputs[0].flatten(1), nn::Activation::kGelu), offset};
                }});
    model->add(
        {"narrow", narrow, [=](const Tensors& inputs) { return Tensors{narrow->forward(inputs[0]) + inputs[1]}; }});
    return model;
  }
};

struct ShortOfMemory {
  using Kind = Model;
  static constexpr auto kName = "short_of_memory";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& /*context*/) {
    const torch::nn::Linear layer(256, 10);
    auto model = std::make_unique<Model>();
    model->add({"", layer.ptr(), [layer = layer.ptr()](const Tensors& inputs, const nn::ForwardContext& context) {
                  const bool is_short = context.mesh.data.rank() == 1 && fs::exists("short-of-memory");
                  TORCH_CHECK_WITH(OutOfMemoryError, !is_short || inputs[0].size(0) <= 2, "the GPU is full");
                  return Tensors{layer->forward(inputs[0].flatten(1))};
                }});
    return model;
  }
};

int64_t script_step = 0;

struct ScriptClock final : Hook {
  using Kind = Hook;
  static constexpr auto kName = "script_clock";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Hook> build(const Context& /*context*/) { return std::make_unique<ScriptClock>(); }
  void on_step(Run& run) override { script_step = run.position().steps; }
};

class MemoryHog final : public Hook {
 public:
  using Kind = Hook;
  static constexpr auto kName = "memory_hog";
  static constexpr auto kHelp = "";

  void describe(Fields& fields) {
    fields.add("bytes", bytes_, "");
    fields.add("after", after_, "");
  }
  std::unique_ptr<Hook> build(const Context& /*context*/) const { return std::make_unique<MemoryHog>(*this); }
  void on_start(Run& run) override { on_step(run); }
  void on_step(Run& run) override {
    if (run.position().steps >= after_ && !held_.defined()) held_ = at::empty({bytes_}, at::kByte);
  }

 private:
  int64_t bytes_ = 0;
  int64_t after_ = 0;
  at::Tensor held_;
};

class KeepSamples final : public Hook {
 public:
  using Kind = Hook;
  static constexpr auto kName = "keep_samples";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Hook> build(const Context& context) {
    auto hook = std::make_unique<KeepSamples>();
    hook->file_ = context.folder / "samples.safetensors";
    return hook;
  }
  void on_start(Run& run) override {
    const auto set = run.data().for_training();
    save_tensors(file_, set->load(BatchPlan{set->size(), set->size()}.slots(0)).tensors);
  }

 private:
  fs::path file_;
};

struct KeepFirstStep final : Hook {
  using Kind = Hook;
  static constexpr auto kName = "keep_first_step";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Hook> build(const Context& /*context*/) { return std::make_unique<KeepFirstStep>(); }
  void on_step(Run& run) override {
    if (run.position().steps == 1) run.save_as("step-1");
  }
};

struct CountThirdStep final : Hook {
  using Kind = Hook;
  static constexpr auto kName = "count_third_step";
  static constexpr auto kHelp = "";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Hook> build(const Context& context) {
    auto hook = std::make_unique<CountThirdStep>();
    hook->file = context.folder / "third_step.json";
    return hook;
  }
  void on_step(Run& run) override {
    const simulated_gpu::Counts counts = simulated_gpu::take_counts();
    if (run.position().steps != 3) return;
    std::ofstream(file) << Json{{"calls", counts.calls},
                                {"synchronizations", counts.synchronizations},
                                {"pageable_uploads", counts.pageable_uploads}};
  }

  fs::path file;
};

struct Dawdle : SimpleTransform<Dawdle> {
  static constexpr auto kName = "dawdle";
  static constexpr auto kHelp = "";

  Dawdle() = default;
  void describe(Fields& /*fields*/) {}
  void apply(Image& /*image*/, Random /*random*/) const override {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
};

class Scripted final : public Task {
 public:
  using Kind = Task;
  static constexpr auto kName = "scripted";
  static constexpr auto kHelp = "";

  void describe(Fields& fields) { fields.add("scores", scores_, ""); }
  std::unique_ptr<Task> build(const Context& context) const {
    auto task = std::make_unique<Scripted>(*this);
    task->inner_ = ImageClassificationOptions().build(context);
    return task;
  }

  std::vector<double> denominators(const Batch& batch) const override { return inner_->denominators(batch); }
  Tensors inputs(const Batch& batch) const override { return inner_->inputs(batch); }
  Scores score(const Tensors& outputs, const Batch& batch) const override { return inner_->score(outputs, batch); }
  Metrics metrics(const Totals& totals) const override {
    const double score = scores_[std::clamp<int64_t>(script_step, 1, std::ssize(scores_)) - 1];
    return {{"loss", totals.loss()}, {"score", score == -1 ? std::nan("") : score}};
  }

 private:
  std::vector<double> scores_;
  std::shared_ptr<Task> inner_;
};

}  // namespace

Registry toy_components() {
  Registry registry = builtin_components();
  registry.add<Sequences, Tagging, Tagger, DropoutNet, SplitMlp, ShortOfMemory, ScriptClock, Scripted, MemoryHog,
               KeepSamples, KeepFirstStep, CountThirdStep, Dawdle>();
  return registry;
}

}  // namespace stoker::test
