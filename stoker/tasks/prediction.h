#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/runtime/tensors.h"

/// The interfaces through which `stoker predict` uses a task. Each returns a JSON object for every input. A
/// classifier's has `label` and `probability`, and if `top_k` is above 1, a list of that many under `top`. A
/// translation has `text` and `score`.
namespace stoker {

class Model;

/// One input of `stoker predict`.
struct Query {
  std::string text;   ///< A line of text, or the path of an image file.
  std::string place;  ///< "FILE:LINE", for messages.
};

/// The flags of `stoker predict`. A task refuses those that do not apply to it.
struct PredictOptions {
  int64_t top_k = 1;
  std::optional<int64_t> beam;
  std::optional<double> length_penalty;
  at::Device device = at::kCPU;  ///< Where the model runs.
};

/// A task that answers lines of text.
class TextPredictor {
 public:
  virtual ~TextPredictor() = default;

  /// Tokenises the queries, runs the model, and returns an answer for each.
  virtual std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                                    const PredictOptions& options) const = 0;
};

/// A task that answers images. The caller reads them, applies the run's transforms and runs the model.
class ImagePostprocessor {
 public:
  virtual ~ImagePostprocessor() = default;

  /// Turns the model's outputs for N images into an answer for each.
  virtual std::vector<Json> postprocess(const Tensors& outputs, const PredictOptions& options) const = 0;
};

}  // namespace stoker
