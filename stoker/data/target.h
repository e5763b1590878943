#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stoker/base/json.h"

namespace stoker {

/// What a task has the model predict. It decides how a table's labels are read, and which head an encoder gets. Except
/// with `kEmbedding`, a schema's `classes` name the model's outputs.
enum class Target : uint8_t {
  kClass,      ///< One class for each sample. This is also the target of every task that has no labels.
  kClasses,    ///< Any number of classes for each sample.
  kNumbers,    ///< One or more numbers for each sample.
  kTags,       ///< A class for each word.
  kEmbedding,  ///< A vector for each text.
};

NLOHMANN_JSON_SERIALIZE_ENUM(Target, {{Target::kClass, "class"},  // NOLINT(modernize-avoid-c-arrays)
                                      {Target::kClasses, "classes"},
                                      {Target::kNumbers, "numbers"},
                                      {Target::kTags, "tags"},
                                      {Target::kEmbedding, "embedding"}})

inline Target target_of(const Json& schema) {
  return schema.is_object() ? schema.value("target", Target::kClass) : Target::kClass;
}

/// The mean and the standard deviation of each number in the training data of a regression. The model learns to predict
/// (number - mean) / deviation, so that one learning rate suits prices as well as scores from 0 to 1.
struct TargetScale {
  std::vector<double> means;
  std::vector<double> deviations;

  /// Returns the scale in a schema. If it has none, as that of an export, the scale changes nothing.
  static TargetScale of(const Json& schema) {
    return schema.contains("target_scale") ? schema["target_scale"].get<TargetScale>()
                                           : none(schema.at("classes").size());
  }
  static TargetScale none(size_t count) { return {std::vector<double>(count, 0), std::vector<double>(count, 1)}; }

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(TargetScale, means, deviations)
};

}  // namespace stoker
