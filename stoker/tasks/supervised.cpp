#include "stoker/tasks/supervised.h"

#include <c10/util/accumulate.h>

#include "stoker/data/tensor_schema.h"
#include "stoker/models/model.h"
#include "stoker/tasks/prediction.h"
#include "stoker/tasks/supervised_losses.h"

namespace stoker {
namespace {

/// Returns the numbers in a JSON value of nested lists, in order.
void collect_numbers(const Json& value, std::vector<double>& numbers) {
  if (value.is_number()) numbers.push_back(value);
  if (!value.is_number() && !value.is_array()) numbers.push_back(NAN);
  for (const Json& item : value.is_array() ? value : Json()) collect_numbers(item, numbers);
}

// NOLINTNEXTLINE(misc-multiple-inheritance): the interfaces for prediction have no state.
class SupervisedTask final : public Task, public TextPredictor, public ImagePostprocessor, public TensorPredictor {
 public:
  SupervisedTask(const Supervised& options, const Json& schema)
      : losses_(supervised_losses(options, schema)), metrics_(options.metrics, schema) {
    if (schema.contains("tensors")) tensors_ = TensorSchema::from(schema);
    for (const LossTerm& term : options.losses) tensors_.targets = std::max(tensors_.targets, term.target + 1);
    if (!tensors_.columns.empty() && tensors_.targets >= tensors_.columns.size())
      throw OptionError("losses", "need {} targets after the inputs, but a sample has only {} tensors",
                        tensors_.targets, tensors_.columns.size());
    if (tensors_.targets == 0 && !options.metrics.empty())
      throw OptionError("metrics", "need a target, and the data has none");
  }

  std::vector<double> denominators(const Batch& batch) const override {
    Tensors targets;
    for (const auto& [name, tensor] : std::span(batch.tensors).last(tensors_.targets))
      targets.push_back(batch.on_host(name));
    std::vector<double> counts;
    counts.reserve(losses_.size());
    for (const SummedLoss& loss : losses_)
      counts.push_back(loss.count ? loss.count(targets) : static_cast<double>(batch.size()));
    return counts;
  }

  Tensors inputs(const Batch& batch) const override {
    Tensors inputs;
    // For a prediction, the batch has only the images.
    for (size_t i = 0; i == 0 || i + tensors_.targets < batch.tensors.size(); ++i)
      inputs.push_back(batch.tensors[i].second);
    return inputs;
  }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    Tensors targets;
    for (const auto& [name, tensor] : std::span(batch.tensors).last(tensors_.targets)) targets.push_back(tensor);
    Scores scores;
    for (const SummedLoss& loss : losses_) {
      const at::Tensor sum = loss.sum(outputs, targets);
      scores.losses.push_back(loss.weight == 1 ? sum : sum * loss.weight);
    }
    if (!targets.empty()) {
      const bool is_integer = at::isIntegralType(targets[0].scalar_type(), /*includeBool=*/false);
      scores.statistics = metrics_.sums(outputs.at(0), is_integer ? targets[0].to(at::kLong) : targets[0]);
    }
    return scores;
  }

  Metrics metrics(const Totals& totals) const override {
    Metrics metrics = Task::metrics(totals);
    for (size_t i = 0; i < losses_.size(); ++i) {
      if (!losses_[i].name.empty()) metrics[losses_[i].name] = totals.term(i) / losses_[i].weight;
    }
    metrics.update(metrics_.values(totals.statistics, static_cast<double>(totals.samples)));
    return metrics;
  }

  std::span<const TensorSchema::Column> input_columns() const override {
    if (tensors_.columns.empty())
      throw InputError("this run has not recorded the shapes of its inputs; train it for another step");
    return tensors_.inputs();
  }

  /// A query is a JSON list that has the numbers of all inputs, one after the other.
  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override {
    if (queries.empty()) return postprocess({at::empty({0})}, options);
    std::vector<int64_t> sizes;
    for (const TensorSchema::Column& column : input_columns()) sizes.push_back(c10::multiply_integers(column.shape));
    const int64_t total = c10::sum_integers(sizes);
    Tensors rows;
    for (const Query& query : queries) {
      std::vector<double> numbers;
      collect_numbers(parse_json(query.text), numbers);
      if (std::ssize(numbers) != total ||
          std::ranges::any_of(numbers, [](double number) { return std::isnan(number); }))
        throw InputError("{}: an input must be a JSON list of {} numbers; got {:.100?}", query.place, total,
                         query.text);
      rows.push_back(at::tensor(numbers, at::kDouble));
      const Tensors parts = rows.back().split_with_sizes(sizes);
      for (size_t i = 0; const TensorSchema::Column& column : input_columns()) {
        const at::Tensor& part = parts[i++];
        if (!at::isFloatingType(column.dtype) && !part.to(column.dtype).to(at::kDouble).equal(part))
          throw InputError("{}: the input {:?} takes whole numbers of the type {}; got {:.100?}", query.place,
                           column.name, c10::toString(column.dtype), query.text);
      }
    }
    Tensors inputs = at::stack(rows).split_with_sizes(sizes, 1);
    for (size_t i = 0; const TensorSchema::Column& column : input_columns()) {
      inputs[i] = inputs[i].reshape(column.shape_for(std::ssize(queries))).to(options.device, column.dtype);
      ++i;
    }
    return postprocess(model.forward(inputs), options);
  }

  std::vector<Json> postprocess(const Tensors& outputs, const PredictOptions& options) const override {
    options.refuse_beam();
    if (options.top_k != 1)
      throw InputError("--top-k is for classifiers with named classes; this run prints its model's outputs");
    const int64_t samples = outputs.at(0).dim() == 0 ? 0 : outputs[0].size(0);
    std::vector<Json> answers(static_cast<size_t>(samples));
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].dim() == 0 || outputs[index].size(0) != samples) continue;
      const at::Tensor output = outputs[index].cpu();
      for (int64_t i = 0; i < samples; ++i)
        answers[static_cast<size_t>(i)][index == 0 ? "output" : fmt::format("output{}", index)] = nested(output[i]);
    }
    return answers;
  }

 private:
  static Json nested(const at::Tensor& tensor) {
    if (tensor.dim() <= 1) return tensor.dim() == 0 ? Json(tensor.item<double>()) : Json(to_doubles(tensor));
    Json rows = Json::array();
    for (const at::Tensor& row : tensor.unbind()) rows.push_back(nested(row));
    return rows;
  }

  std::vector<SummedLoss> losses_;
  MetricSet metrics_;
  TensorSchema tensors_;
};

}  // namespace

void Supervised::describe(Fields& fields) {
  fields
      .add("loss", built_in,
           "The loss of the model's first output. binary_cross_entropy takes logits. auto is cross_entropy if the "
           "targets are integers, and otherwise mse")
      .or_word("auto");
  fields
      .add("label_smoothing", label_smoothing,
           "For cross_entropy, the share of each label that is spread over all classes. 0 turns this off")
      .at_least(0)
      .below(1);
  fields
      .add("class_weights", class_weights,
           "For cross_entropy, how much each class counts. An empty list counts all alike")
      .at_least(0);
  fields.add("ignore_index", ignore_index, "For cross_entropy, the label of the targets that do not count");
  fields
      .add("loss_file", loss_file,
           "A loss that torch.export.save wrote, in place of loss. It takes the model's outputs and then the targets, "
           "and returns a mean over the samples")
      .or_word("none")
      .may_change();
  fields.add("checksum", checksum, "Stoker sets this to identify the contents of loss_file").or_word("auto");
  fields.add("metrics", metrics, "The metrics that are reported next to the loss");
}

std::unique_ptr<Task> Supervised::build(const Task::Context& context) const {
  return std::make_unique<SupervisedTask>(*this, context.schema);
}

}  // namespace stoker
