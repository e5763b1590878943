#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/json.h"
#include "stoker/data/tensor_schema.h"
#include "stoker/runtime/tensors.h"
#include "stoker/text/chat_template.h"

/// The interfaces through which `stoker predict` uses a task. Each returns a JSON object for every input. A
/// classifier's has `label` and `probability`, and if `top_k` is above 1, a list of that many under `top`. With several
/// labels, it has `labels` and all classes' `probabilities`. A regression has `value`, or `values` by name. A tagger
/// has `entities`, and an embedding model has `embedding`. A translation has `text` and `score`. A language model's
/// answer has `text`, `tokens` and `stopped`, or only `error` if its prompt cannot be used. A `Supervised` run has the
/// model's `output`, and if it has more, `output1` and so on.
namespace stoker {

class Model;

/// One input of `stoker predict`.
struct Query {
  std::string text;    ///< A line of text, or the path of an image file. A tab separates the texts of a pair.
  std::string place;   ///< "FILE:LINE", for messages.
  int64_t number = 0;  ///< Its place among all of the inputs, from which its random draws follow.
  Json conversation;   ///< For a language model, a table's row that takes the place of `text`, or null.
};

/// The flags of `stoker predict`. A task refuses those that do not apply to it.
struct PredictOptions {
  int64_t top_k = 1;
  std::optional<int64_t> beam;
  std::optional<double> length_penalty;
  at::Device device = at::kCPU;  ///< Where the model runs.
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int64_t> seed;
  std::optional<std::string> system;  ///< A chat model's system message.

  /// Whether one of the flags for language models is set.
  bool is_for_language_model() const { return max_tokens || temperature || top_p || seed || system; }
  /// Throws if one of the flags for translation is set.
  void refuse_beam() const {
    if (beam || length_penalty)
      throw InputError("--beam and --length-penalty are for translation; a classifier has --top-k instead");
  }
};

/// A task that answers lines of text.
class TextPredictor {
 public:
  virtual ~TextPredictor() = default;

  /// Tokenises the queries, runs the model, and returns an answer for each.
  virtual std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                                    const PredictOptions& options) const = 0;
};

/// A task that holds a conversation.
class ChatPredictor {
 public:
  virtual ~ChatPredictor() = default;

  /// Returns the answer to a conversation that ends with the user's message. It passes each piece of the answer to
  /// `stream` as soon as it is known. If the conversation is too long for the model, it removes the oldest turns.
  virtual std::string reply(const Model& model, std::vector<ChatMessage>& messages, const PredictOptions& options,
                            const std::function<void(std::string_view)>& stream) const = 0;
};

/// A task that answers images. The caller reads them, applies the run's transforms and runs the model.
class ImagePostprocessor {
 public:
  virtual ~ImagePostprocessor() = default;

  /// Turns the model's outputs for N images into an answer for each.
  virtual std::vector<Json> postprocess(const Tensors& outputs, const PredictOptions& options) const = 0;
};

/// A task whose inputs are plain tensors. The caller runs the model, and `ImagePostprocessor` formats its outputs.
class TensorPredictor {
 public:
  virtual ~TensorPredictor() = default;

  virtual std::span<const TensorSchema::Column> input_columns() const = 0;
};

}  // namespace stoker
