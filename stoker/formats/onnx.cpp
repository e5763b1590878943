#include "stoker/formats/onnx.h"

#include <onnx/onnx_pb.h>

#include <climits>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/base/version.h"

namespace stoker {
namespace {

void describe_value(onnx::ValueInfoProto& value, const std::string& name, OnnxGraph::Type type, const Json& shape) {
  value.set_name(name);
  onnx::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type));
  for (const Json& size : shape) {
    onnx::TensorShapeProto::Dimension& dimension = *tensor.mutable_shape()->add_dim();
    size.is_string() ? dimension.set_dim_param(size.get<std::string>()) : dimension.set_dim_value(size);
  }
}

void set_attribute(onnx::AttributeProto& attribute, const Json& value) {
  if (value.is_array()) {
    attribute.set_type(onnx::AttributeProto::INTS);
    for (const int64_t number : value) attribute.add_ints(number);
  } else if (value.is_string()) {
    attribute.set_type(onnx::AttributeProto::STRING);
    attribute.set_s(value.get<std::string>());
  } else if (value.is_number_float()) {
    attribute.set_type(onnx::AttributeProto::FLOAT);
    attribute.set_f(value);
  } else {
    attribute.set_type(onnx::AttributeProto::INT);
    attribute.set_i(value);
  }
}

}  // namespace

struct OnnxGraph::Message {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
};

OnnxGraph::OnnxGraph() : message_(std::make_unique<Message>()) {
  message_->model.set_ir_version(8);
  message_->model.add_opset_import()->set_version(17);
  message_->model.set_producer_name("stoker");
  message_->model.set_producer_version(std::string(version()));
  message_->graph.set_name("model");
}

OnnxGraph::~OnnxGraph() = default;

std::string OnnxGraph::input(const std::string& name, Type type, const Json& shape) {
  describe_value(*message_->graph.add_input(), name, type, shape);
  return name;
}

void OnnxGraph::output(const std::string& value, const std::string& name, const Json& shape) {
  op("Identity", {value});
  message_->graph.mutable_node()->rbegin()->set_output(0, name);
  describe_value(*message_->graph.add_output(), name, Type::kFloat, shape);
}

void OnnxGraph::add_constant(const std::string& name, Type type, const std::vector<int64_t>& shape,
                             std::string_view bytes) {
  onnx::TensorProto& tensor = *message_->graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int>(type));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(bytes);
}

std::string OnnxGraph::op(const std::string& type, const std::vector<std::string>& inputs, const Json& attributes) {
  std::string name = fmt::format("{}_{}", type, message_->graph.node_size());
  onnx::NodeProto& node = *message_->graph.add_node();
  node.set_op_type(type);
  node.set_name(name);
  node.add_output(name);
  for (const std::string& input : inputs) node.add_input(input);
  for (const auto& [key, value] : attributes.items()) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(key);
    set_attribute(attribute, value);
  }
  return name;
}

void OnnxGraph::write(const fs::path& path) const {
  if (const size_t bytes = message_->model.ByteSizeLong(); bytes > INT_MAX) {
    throw InputError(
        "this model takes {}, and one ONNX file holds at most 2 GB; leave out --format onnx, and convert that export "
        "with Optimum",
        format_bytes(static_cast<double>(bytes)));
  }
  File file = File::create(path);
  file.write(message_->model.SerializeAsString());
  file.sync();
}

}  // namespace stoker
