#pragma once

#include <ATen/ATen.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/json.h"
#include "stoker/base/random.h"
#include "stoker/runtime/device.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Named tensors whose first dimension runs over the same samples.
struct Batch {
  NamedTensors tensors;
  std::shared_ptr<const Upload> upload;  ///< A copy of them that a loader has sent ahead to a GPU.
  NamedTensors originals;                ///< Once the batch has moved, what it was loaded as.

  int64_t size() const { return tensors.front().second.size(0); }
  int64_t bytes() const;
  const at::Tensor& operator[](std::string_view name) const;
  /// The same values on the CPU, for deciding shapes without waiting for a device.
  const at::Tensor& on_host(std::string_view name) const;
  /// Views of samples [begin, end).
  Batch slice(int64_t begin, int64_t end) const;
  /// On the device of `options`, with floating-point tensors in its type.
  Batch to(const at::TensorOptions& options) const;
};

/// A place in a batch: which sample, and the source of every random choice made for it.
struct Slot {
  int64_t index;
  Random random;
};

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  /// A pure function of the slots, of which there may be none. Several threads may call it at once.
  virtual Batch load(std::span<const Slot> slots) const = 0;
  /// In tokens, for a set that is to be batched by length; else 0.
  virtual int64_t length(int64_t /*index*/) const { return 0; }

  /// A sample as people would look at it: `{text}`, `{source, reference}`, or `{height, width, planes}` with a plane of
  /// bytes for each channel, in base64. May be null.
  virtual Json preview(int64_t /*index*/) const { return nullptr; }
};

enum class Split : uint8_t { kTrain, kEval, kTest };

inline std::vector<std::string> names_of(Split /*unused*/) { return {"train", "eval", "test"}; }

/// Whether a checkpoint's schema is of a run that began in format 1. Such a run keeps the rules by which that format
/// chose and read its samples, because other rules would move samples between its splits.
inline bool began_in_format_1(const Json& schema) { return schema.is_object() && schema.value("first_format", 0) == 1; }

/// A sample's own file is damaged, which shows only when its turn comes.
class UnreadableSample : public InputError {
 public:
  UnreadableSample(const std::filesystem::path& file, std::string_view message)
      : InputError("{}", message), file_(std::make_shared<std::filesystem::path>(file)) {}

  const std::filesystem::path& file() const { return *file_; }

 private:
  std::shared_ptr<const std::filesystem::path> file_;  // Copying an exception must not throw.
};

/// What a recipe's `data` builds: the splits of one set.
class DataSource {
 public:
  static constexpr std::string_view kKind = "data";
  struct Context {
    /// The schema of the data that the run's initial weights were trained on, as far as it is known. May be empty.
    std::function<Json()> origin;
    /// The schema in the checkpoint that is being resumed or evaluated, whose classes and splits must stay. Else null.
    Json saved;
    /// Whether evaluations will select something, such as the best checkpoint, and so must not use the test split.
    bool needs_validation = false;
    /// Whether only the evaluation split is wanted, so that the training data need not be there.
    bool skips_training = false;
  };

  virtual ~DataSource() = default;
  /// What models and tasks need to know of the samples. Checkpoints keep it, so they work without the data.
  virtual Json schema() const = 0;
  /// Tells whether a resumed run has the same samples, wherever they now lie.
  virtual std::string fingerprint() const = 0;
  /// The same, but blind to the contents of one file, so that a run can go on once an `UnreadableSample` is replaced.
  virtual std::string fingerprint_without(const std::filesystem::path& /*file*/) const { return fingerprint(); }
  /// See `BatchPlan::epoch_size`.
  virtual std::optional<int64_t> epoch_size() const { return std::nullopt; }

  /// The training split, augmented.
  virtual std::shared_ptr<const Dataset> for_training() const = 0;
  virtual std::shared_ptr<const Dataset> for_evaluation(Split split) const = 0;
};

}  // namespace stoker
