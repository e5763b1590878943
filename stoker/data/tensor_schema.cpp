#include "stoker/data/tensor_schema.h"

namespace stoker {

std::vector<int64_t> TensorSchema::Column::shape_for(int64_t samples) const {
  std::vector<int64_t> batch = shape;
  batch.insert(batch.begin(), samples);
  return batch;
}

TensorSchema TensorSchema::of(const Batch& batch, size_t targets) {
  TensorSchema schema{{}, targets};
  for (const auto& [name, tensor] : batch.tensors) {
    // The engine casts floating-point numbers to the run's type, and the losses cast integers.
    const at::ScalarType type = tensor.is_floating_point() ? at::kFloat : tensor.scalar_type();
    schema.columns.push_back({name, type, tensor.sizes().slice(1).vec()});
  }
  return schema;
}

Json TensorSchema::json() const {
  Json described = Json::array();
  for (const auto& [name, dtype, shape] : columns)
    described.push_back({{"name", name}, {"dtype", c10::toString(dtype)}, {"shape", shape}});
  return {{"tensors", described}, {"targets", targets}};
}

TensorSchema TensorSchema::from(const Json& schema) {
  TensorSchema parsed{{}, schema.at("targets")};
  for (const Json& column : schema.at("tensors")) {
    Column& added = parsed.columns.emplace_back(column.at("name"), at::kFloat, column.at("shape"));
    for (const at::ScalarType type : {at::kBool, at::kByte, at::kChar, at::kShort, at::kInt, at::kLong}) {
      if (column.at("dtype") == c10::toString(type)) added.dtype = type;
    }
  }
  if (parsed.targets >= parsed.columns.size())
    throw InputError("the data's description has no inputs; export the run again");
  return parsed;
}

}  // namespace stoker
