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
#include "stoker/data/target.h"
#include "stoker/runtime/device.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Named tensors whose first dimension indexes the same samples.
struct Batch {
  NamedTensors tensors;
  std::shared_ptr<const Upload> upload;  ///< A copy of `tensors` that a loader has prefetched to a GPU.
  NamedTensors originals;                ///< After `to`, the tensors as they were loaded on the CPU.
  bool is_for_gpu = false;               ///< Whether `to` has moved the batch to a GPU.

  int64_t size() const { return tensors.front().second.size(0); }
  int64_t bytes() const;
  bool has(std::string_view name) const;
  const at::Tensor& operator[](std::string_view name) const;
  /// Returns the CPU copy of a tensor, so that shapes can be computed from it without waiting for the device.
  const at::Tensor& on_host(std::string_view name) const;
  /// Returns a batch of views of the samples [begin, end).
  Batch slice(int64_t begin, int64_t end) const;
  /// Returns the batch on the device of `options`, with its floating-point tensors cast to the type of `options`.
  Batch to(const at::TensorOptions& options) const;
};

/// One entry of a batch: the index of a sample, and the generator for every random choice that is made for it.
struct Slot {
  int64_t index;
  Random random;
  int64_t pass = 0;  ///< How often the run has been through all samples before. Usually that is the epoch, from 0.
};

/// One split of a data set, with random access to its samples.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  /// Loads a batch with one sample for each slot. `slots` may be empty. The result must be a pure function of the
  /// slots, and several threads may call this at once.
  virtual Batch load(std::span<const Slot> slots) const = 0;
  /// Returns a sample's length in tokens if batches and durations may be given in tokens, and otherwise 0.
  virtual int64_t length(int64_t /*index*/) const { return 0; }
  /// Returns a sample's tokens for estimates of memory, even if it has no `length`. It is 0 if samples hardly differ.
  virtual int64_t tokens(int64_t index) const { return length(index); }
  /// Whether shuffled samples that have a length are batched with others of a similar length. With a batch size in
  /// tokens, they always are.
  virtual bool groups_by_length() const { return true; }

  /// Returns a sample in a form for display, or null. The forms are `{text}`, `{source, reference}`, `{tokens}` and
  /// `{height, width, planes}`, where `planes` holds one plane of bytes for each channel, in base64. A form may also
  /// have a `place`, which is the sample's file or "FILE:LINE".
  virtual Json preview(int64_t /*index*/) const { return nullptr; }
};

enum class Split : uint8_t { kTrain, kEval, kTest };

inline std::vector<std::string> names_of(Split /*unused*/) { return {"train", "eval", "test"}; }

/// Returns whether a checkpoint's schema belongs to a run that began in checkpoint format 1. Such a run keeps that
/// format's rules for choosing and reading samples, because other rules would move samples between its splits.
inline bool began_in_format_1(const Json& schema) { return schema.is_object() && schema.value("first_format", 0) == 1; }

/// Thrown when the file of a single sample is damaged. This is detected only when the sample is loaded.
class UnreadableSample : public InputError {
 public:
  UnreadableSample(const std::filesystem::path& file, std::string_view message)
      : InputError("{}", message), file_(std::make_shared<std::filesystem::path>(file)) {}

  const std::filesystem::path& file() const { return *file_; }

 private:
  std::shared_ptr<const std::filesystem::path> file_;  // Copying an exception must not throw.
};

/// The splits of one data set. A recipe's `data` section builds it.
class DataSource {
 public:
  static constexpr std::string_view kKind = "data";
  struct Context {
    /// Returns what is known of the schema of the data that the run's initial weights were trained on. The function may
    /// be empty.
    std::function<Json()> origin;
    /// The schema in the checkpoint that is being resumed or evaluated, or null for a new run. Its classes and splits
    /// must be kept.
    Json saved;
    /// Whether evaluations will select something, such as the best checkpoint, and therefore must not use the test
    /// split.
    bool needs_validation = false;
    /// Whether only the evaluation split is needed, so that the training data may be absent.
    bool skips_training = false;
    Target target = Target::kClass;  ///< What the run's task predicts.
  };

  virtual ~DataSource() = default;
  /// Returns what models and tasks need to know about the samples. Checkpoints store the schema, so they can be used
  /// without the data.
  virtual Json schema() const = 0;
  /// Returns a checksum that tells whether a resumed run has the same samples, even if their files have moved.
  virtual std::string fingerprint() const = 0;
  /// Returns a fingerprint that ignores the contents of one file, so that a run can resume after the file of an
  /// `UnreadableSample` is replaced.
  virtual std::string fingerprint_without(const std::filesystem::path& /*file*/) const { return fingerprint(); }
  /// Returns the number of samples in an epoch, if that is not the whole training split. See `BatchPlan::epoch_size`.
  virtual std::optional<int64_t> epoch_size() const { return std::nullopt; }

  /// Returns the training split, with augmentation.
  virtual std::shared_ptr<const Dataset> for_training() const = 0;
  /// Returns any split, prepared for evaluation.
  virtual std::shared_ptr<const Dataset> for_evaluation(Split split) const = 0;
};

}  // namespace stoker
