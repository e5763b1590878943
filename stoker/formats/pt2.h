#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/files.h"

/// Reads the archives that `torch.export.save` writes: a zip file with a graph of operators in JSON, and the raw bytes
/// of its tensors. The archive's pickled parts are never opened.
namespace stoker::pt2 {

/// The index of a tensor or a number in `Program::values`.
using ValueId = size_t;

/// The size of one dimension of a tensor.
struct Size {
  int64_t example = 0;     ///< The size for the example inputs of the export.
  std::string expression;  ///< For a dynamic size, its formula in SymPy's notation. It is empty for a fixed size.
};

/// A tensor or a number that the graph takes or computes.
struct Value {
  enum class Kind : uint8_t { kTensor, kInteger, kFloat, kBool };

  std::string name;
  Kind kind = Kind::kTensor;
  int dtype = 0;  ///< A `c10::ScalarType`.
  std::vector<Size> sizes;
  std::vector<int64_t> strides;  ///< For the example inputs.

  /// Returns the sizes for the example inputs.
  std::vector<int64_t> shape() const {
    std::vector<int64_t> all(sizes.size());
    std::ranges::transform(sizes, all.begin(), &Size::example);
    return all;
  }
};

/// An argument of an operator.
struct Argument {
  /// The last four kinds are enumerations, whose `integer` is LibTorch's number. The device is never kept.
  enum class Kind : uint8_t {
    kNone,
    kValue,
    kInteger,
    kFloat,
    kBool,
    kText,
    kList,
    kDtype,
    kMemoryFormat,
    kLayout,
    kDevice
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;  ///< Also a bool, or the `ValueId` of a value.
  double number = 0;
  std::string text;
  std::vector<Argument> items;
};

/// One call of an operator.
struct Node {
  std::string target;  ///< Such as "torch.ops.aten.add.Tensor".
  std::vector<std::pair<std::string, Argument>> arguments;
  std::vector<std::optional<ValueId>> results;  ///< All that the operator returns, with lists flattened.
  std::string module;                           ///< The path of the innermost module that made the call.
  bool has_gradients = true;                    ///< It is false inside `torch.no_grad()`.
  bool allows_autocast = true;                  ///< It is false inside `torch.autocast(enabled=False)`.
};

/// A tensor that is stored in the archive. Its type, sizes and strides are those of its `Value`.
struct Stored {
  /// A constant is any tensor that the module's state dict does not have.
  enum class Kind : uint8_t { kParameter, kBuffer, kConstant };

  std::string name;
  Kind kind = Kind::kConstant;
  ValueId value = 0;
  bool requires_grad = false;
  std::string storage;  ///< A key of `Program::storages`. Tied tensors have the same one.
  int64_t offset = 0;   ///< In elements.
};

/// An exported program. Each value is defined once and before its use, and each stored tensor lies within its storage.
struct Program {
  std::string file;  ///< For messages.
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Stored> stored;
  std::vector<ValueId> inputs;   ///< The tensors that the caller passes.
  std::vector<ValueId> outputs;  ///< The tensors among the results, in order.
  std::map<std::string, std::string> storages;
  std::map<std::string, int64_t> upper_bounds;  ///< Of those dynamic sizes that have one, by their symbols.
  /// Covers the computation and the stored tensors, but not what differs between two exports of the same module.
  std::string checksum;
};

/// Reads an archive. A damaged or unsupported one gets an `InputError`.
Program read(const fs::path& path);
/// Does the same for an archive's `files`, by their names without folders.
Program parse(std::map<std::string, std::string> files, const std::string& name);

}  // namespace stoker::pt2
