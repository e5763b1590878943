#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/base/json.h"

namespace stoker {

/// An ONNX model in operator set 17, which is built one node at a time. A value in the graph is known by its name.
class OnnxGraph {
 public:
  /// The types of elements, with ONNX's numbers for them.
  enum class Type : uint8_t { kFloat = 1, kInt64 = 7 };

  OnnxGraph();
  OnnxGraph(const OnnxGraph&) = delete;
  OnnxGraph& operator=(const OnnxGraph&) = delete;
  ~OnnxGraph();

  /// Declares an input, and returns its name. `shape` is an array with a number for each fixed size, and a name such as
  /// "batch" for each one that may vary.
  std::string input(const std::string& name, Type type, const Json& shape);
  /// Makes `value`, which is float32, an output under `name`.
  void output(const std::string& value, const std::string& name, const Json& shape);
  void add_constant(const std::string& name, Type type, const std::vector<int64_t>& shape, std::string_view bytes);
  /// Adds an operator with one output, and returns that. An attribute is a number, a string or a list of whole numbers.
  std::string op(const std::string& type, const std::vector<std::string>& inputs,
                 const Json& attributes = Json::object());

  /// Writes and syncs the file. It throws an `InputError` if the model is larger than the format's 2 GB.
  void write(const fs::path& path) const;

 private:
  struct Message;

  std::unique_ptr<Message> message_;
};

}  // namespace stoker
