#include "stoker/formats/pt2.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "stoker/base/error.h"
#include "stoker/base/json.h"
#include "stoker/base/text.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/checksum.h"

namespace stoker::pt2 {
namespace {

/// A graph has thousands of keys in one object, which `Json` would search one by one.
using Tree = nlohmann::json;

/// The schema of PyTorch 2.14. A higher minor version may add fields whose meaning we would miss.
constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kSchemaMinor = 20;
constexpr size_t kMaxDimensions = 25;

[[noreturn]] void fail_damaged(std::string_view detail) {
  throw InputError("it is damaged ({:.200}); export the model again", detail);
}

int64_t integer_in(const Tree& number) {
  if (!number.is_number_integer()) fail_damaged("a whole number is missing");
  return number.get<int64_t>();
}

double float_in(const Tree& number) {
  if (!number.is_string()) return number.get<double>();
  if (number == "NaN") return NAN;
  return number == "Infinity" ? HUGE_VAL : -HUGE_VAL;
}

const Tree& list_in(const Tree& list) {
  if (!list.is_array()) fail_damaged("a list is missing");
  return list;  // NOLINT(bugprone-return-const-ref-from-parameter): it is always part of the archive's tree.
}

/// Returns the only key of a tagged union, with its value.
std::pair<std::string, const Tree&> variant_in(const Tree& tagged) {
  if (!tagged.is_object() || tagged.size() != 1) fail_damaged("an argument has no kind");
  return {tagged.begin().key(), tagged.begin().value()};
}

/// Converts the schema's number of a type to that of `c10::ScalarType`.
int dtype_in(const Tree& code) {
  constexpr int64_t kBool = 12;
  constexpr int64_t kBFloat16 = 13;
  const int64_t number = integer_in(code);
  if (number < 1 || number > kBFloat16)
    throw InputError("it has a tensor of a float8 or wide unsigned type; export the model in float32");
  return number <= kBool ? static_cast<int>(number) - 1 : 15;
}

int64_t element_size(int dtype) {
  constexpr std::array kSizes{1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 0, 0, 0, 2};
  return kSizes.at(static_cast<size_t>(dtype));
}

Size size_in(const Tree& tagged) {
  const auto [kind, content] = variant_in(tagged);
  Size size;
  if (kind == "as_int") {
    size.example = integer_in(content);
  } else {
    const Tree hint = content.value("hint", Tree());  // A size that depends on the data has none.
    size = {hint.is_null() ? 1 : integer_in(hint.at("as_int")), content.at("expr_str")};
  }
  if (size.example < 0 || size.example > int64_t{1} << 48) fail_damaged("a size is out of range");
  return size;
}

void describe_tensor(const Tree& meta, Value& value) {
  constexpr int64_t kStrided = 7;
  if (meta.at("layout") != kStrided) throw InputError("its tensor {:.100?} is sparse; make it dense", value.name);
  value.dtype = dtype_in(meta.at("dtype"));
  value.sizes.clear();
  value.strides.clear();
  for (const Tree& size : list_in(meta.at("sizes"))) value.sizes.push_back(size_in(size));
  for (const Tree& stride : list_in(meta.at("strides"))) value.strides.push_back(size_in(stride).example);
  if (value.sizes.size() != value.strides.size() || value.sizes.size() > kMaxDimensions)
    fail_damaged("a tensor's shape is wrong");
}

/// Adds the values and the nodes of a graph to a program. The graphs of `no_grad` and `autocast` regions are inlined.
class GraphReader {
 public:
  GraphReader(Program& program, const Tree& graph, Node region = {})
      : program_(program), graph_(graph), region_(std::move(region)) {}

  ValueId define(const std::string& name, Value::Kind kind = Value::Kind::kTensor) {
    Value value{name, kind};
    if (kind == Value::Kind::kTensor) describe_tensor(graph_.at("tensor_values").at(name), value);
    program_.values.push_back(std::move(value));
    bind(name, {Argument::Kind::kValue, std::ssize(program_.values) - 1});
    return program_.values.size() - 1;
  }

  void read_nodes() {
    for (const Tree& node : list_in(graph_.at("nodes"))) {
      node.at("target").get<std::string>().starts_with("torch.ops.higher_order.") ? inline_region(node)
                                                                                  : read_node(node);
    }
  }

  Argument argument(const Tree& tagged) const {
    using enum Argument::Kind;
    const auto [kind, content] = variant_in(tagged);
    if (kind == "as_none") return {};
    if (kind == "as_tensor") return look_up(content.at("name"));
    if (kind == "as_name") return look_up(content);
    if (kind == "as_int") return {kInteger, integer_in(content)};
    if (kind == "as_float") return {kFloat, 0, float_in(content)};
    if (kind == "as_bool") return {kBool, content.get<bool>() ? 1 : 0};
    if (kind == "as_string") return {kText, 0, 0, content};
    if (kind == "as_scalar_type") return {kDtype, dtype_in(content)};
    if (kind == "as_device") return {kDevice};
    if (kind == "as_layout" && content == 7) return {kLayout, 0};
    if (kind == "as_memory_format") {
      constexpr std::array kFormats{0, 0, 2, 3, 1};
      return {kMemoryFormat, kFormats.at(static_cast<size_t>(std::clamp<int64_t>(integer_in(content), 0, 4)))};
    }
    static const std::set<std::string> kTagged{"as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"};
    if (kTagged.contains(kind)) return argument(content);
    static const std::set<std::string> kPlain{"as_tensor", "as_int", "as_float", "as_bool", "as_string"};
    const std::string single = kind.substr(0, kind.size() - 1);
    if (!kPlain.contains(single) && !kTagged.contains(single))
      throw InputError("it has an argument of the kind {:.100?}, which Stoker does not support", kind);
    Argument list{kList};
    for (const Tree& item : list_in(content)) list.items.push_back(argument({{single, item}}));
    return list;
  }

 private:
  void bind(const std::string& name, Argument argument) {
    if (!names_.emplace(name, std::move(argument)).second) fail_damaged("a value is defined twice");
  }

  Argument look_up(const std::string& name) const {
    const auto found = names_.find(name);
    if (found == names_.end()) fail_damaged("a value is used before it is defined");
    return found->second;
  }

  /// Returns the name of a tensor or of a symbolic number, or null for a constant.
  static Tree name_in(const Tree& tagged) {
    const auto [kind, content] = variant_in(tagged);
    if (kind == "as_tensor") return content.at("name");
    return kind.starts_with("as_sym_") ? content.value("as_name", Tree()) : Tree();
  }

  void read_node(const Tree& saved) {
    Node node = region_;
    node.target = saved.at("target");
    // The stack is "key,path,class;key,path,class", from the outermost module on.
    const std::string stack = saved.at("metadata").value("nn_module_stack", "");
    if (const auto parts = split(split(stack, ';').back(), ','); parts.size() > 1) node.module = parts[1];
    for (const Tree& input : list_in(saved.at("inputs")))
      node.arguments.emplace_back(input.at("name"), argument(input.at("arg")));
    for (const Tree& output : list_in(saved.at("outputs"))) {
      using enum Value::Kind;
      static const std::map<std::string, Value::Kind> kKinds{
          {"as_tensor", kTensor}, {"as_sym_int", kInteger}, {"as_sym_float", kFloat}, {"as_sym_bool", kBool}};
      const auto [kind, content] = variant_in(output);
      if (kind == "as_tensors") {
        for (const Tree& item : list_in(content)) node.results.emplace_back(define(item.at("name")));
      } else if (kKinds.contains(kind) && !name_in(output).is_null()) {
        node.results.emplace_back(define(name_in(output), kKinds.at(kind)));
      } else {
        node.results.emplace_back();
      }
    }
    program_.nodes.push_back(std::move(node));
  }

  void inline_region(const Tree& saved) {
    const std::string target = saved.at("target");
    const bool is_autocast = target.ends_with(".wrap_with_autocast");
    if (!is_autocast && !target.ends_with(".wrap_with_set_grad_enabled"))
      throw InputError(
          "it uses {:.100?}; Stoker runs no control flow or custom kernels, so write that part with plain tensor "
          "operations",
          target);
    const Tree& inputs = list_in(saved.at("inputs"));
    const auto input = [&](size_t index) -> const Tree& { return inputs.at(index).at("arg"); };
    Node region = region_;
    (is_autocast ? region.allows_autocast : region.has_gradients) = input(is_autocast ? 2 : 0).at("as_bool");
    size_t next = is_autocast ? 4 : 1;
    const Tree& graph = input(next++).at("as_graph").at("graph");
    GraphReader inner(program_, graph, region);
    for (const Tree& parameter : list_in(graph.at("inputs"))) {
      const Argument given = argument(input(next++));
      if (const Tree name = name_in(parameter); !name.is_null()) inner.bind(name, given);
    }
    inner.read_nodes();

    size_t result = 0;
    for (const Tree& output : list_in(saved.at("outputs"))) {
      Tree names = Tree::array();
      if (!output.contains("as_tensors")) names.push_back(name_in(output));
      for (const Tree& item : output.value("as_tensors", Tree::array())) names.push_back(item.at("name"));
      for (const Tree& name : names) {
        if (!name.is_null()) bind(name, inner.argument(graph.at("outputs").at(result)));
        ++result;
      }
    }
  }

  Program& program_;
  const Tree& graph_;
  Node region_;  // The settings that each of this graph's nodes starts from.
  std::map<std::string, Argument> names_;
};

Tree json_in(const std::map<std::string, std::string>& files, const std::string& name) {
  if (!files.contains(name)) fail_damaged(name + " is missing");
  if (is_nested_too_deeply(files.at(name))) fail_damaged(name + " is nested too deeply");
  return Tree::parse(files.at(name));
}

void check_version(const Tree& model) {
  const std::pair version{integer_in(model.at("schema_version").at("major")),
                          integer_in(model.at("schema_version").at("minor"))};
  const bool is_newer = version > std::pair(kSchemaMajor, kSchemaMinor);
  if (!is_newer && version.first == kSchemaMajor) return;
  throw InputError(
      "it has schema version {}.{}, which is {} than those that Stoker reads, {}.0 to {}.{}; export it with PyTorch "
      "2.11 to 2.14{}",
      version.first, version.second, is_newer ? "newer" : "older", kSchemaMajor, kSchemaMajor, kSchemaMinor,
      is_newer ? ", or upgrade Stoker" : "");
}

void locate(Stored& stored, const Tree& payload, Program& program) {
  if (payload.at("use_pickle").get<bool>())
    throw InputError("its tensor {:.100?} is pickled, and Stoker runs no code from a file; export plain tensors",
                     stored.name);
  const Tree& meta = payload.at("tensor_meta");
  Value& value = program.values[stored.value];
  describe_tensor(meta, value);
  stored.requires_grad = meta.at("requires_grad");
  stored.storage = payload.at("path_name");
  stored.offset = size_in(meta.at("storage_offset")).example;
  // These are doubles, so that crafted sizes cannot overflow them.
  auto last = static_cast<double>(stored.offset);
  auto bytes = static_cast<double>(element_size(value.dtype));
  double extent = bytes;
  for (size_t i = 0; i < value.sizes.size(); ++i) {
    last += static_cast<double>(value.strides[i]) * static_cast<double>(value.sizes[i].example - 1);
    bytes *= static_cast<double>(value.sizes[i].example);
    extent *= static_cast<double>(std::max<int64_t>(1, value.sizes[i].example));
  }
  const auto storage = program.storages.find(stored.storage);
  if (storage == program.storages.end() || extent > kMaxDataFileBytes) fail_damaged("a tensor's data is missing");
  const int64_t length = std::ssize(storage->second) / element_size(value.dtype);
  if (bytes > 0 && last >= static_cast<double>(length))
    throw InputError("it lacks the values of {:.100?}; export a model whose weights are in memory", stored.name);
}

void read_inputs(const Tree& specs, GraphReader& reader, Program& program) {
  const std::array configs{json_in(program.storages, "model_weights_config.json").at("config"),
                           json_in(program.storages, "model_constants_config.json").at("config")};
  std::set<std::string> names;
  for (const Tree& spec : list_in(specs)) {
    const auto [kind, content] = variant_in(spec);
    if (kind == "constant_input" || (kind == "user_input" && content.at("arg").contains("as_none"))) continue;
    if (kind == "user_input" && content.at("arg").contains("as_tensor")) {
      program.inputs.push_back(reader.define(content["arg"]["as_tensor"].at("name")));
      continue;
    }
    if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant")
      throw InputError("it has an input of the kind {:.100?}; export a module that takes and holds only tensors", kind);
    Stored stored{content.at(kind + "_name"), Stored::Kind::kConstant, reader.define(content.at("arg").at("name"))};
    if (kind == "parameter") stored.kind = Stored::Kind::kParameter;
    if (kind == "buffer" && content.at("persistent").get<bool>()) stored.kind = Stored::Kind::kBuffer;
    const std::vector<std::string> path = split(stored.name, '.');
    if (std::ranges::count(path, "") > 0 || std::ssize(path) > kMaxJsonDepth || !names.insert(stored.name).second)
      fail_damaged("a tensor's name is wrong");
    locate(stored, configs[stored.kind == Stored::Kind::kConstant ? 1 : 0].at(stored.name), program);
    program.stored.push_back(std::move(stored));
  }
}

void read_outputs(const Tree& specs, const GraphReader& reader, Program& program) {
  for (const Tree& spec : list_in(specs)) {
    const auto [kind, content] = variant_in(spec);
    if (kind != "user_output")
      throw InputError(
          "its graph has been decomposed; save the result of torch.export.export without run_decompositions()");
    const Argument output = reader.argument(content.at("arg"));
    const auto id = static_cast<ValueId>(output.integer);
    if (output.kind == Argument::Kind::kValue && program.values[id].kind == Value::Kind::kTensor)
      program.outputs.push_back(id);
  }
  if (program.inputs.empty() || program.outputs.empty())
    throw InputError("its module takes no tensor or returns none; export one that does both");
}

void add_to_checksum(const Argument& argument, Crc32c& sum) {
  sum.add(
      fmt::format("{} {} {} {}[", static_cast<int>(argument.kind), argument.integer, argument.number, argument.text));
  for (const Argument& item : argument.items) add_to_checksum(item, sum);
  sum.add("]");
}

std::string checksum_of(const Program& program) {
  Crc32c sum;
  for (const Node& node : program.nodes) {
    sum.add(fmt::format("{} {} {}", node.target, node.has_gradients, node.allows_autocast));
    for (const auto& [name, argument] : node.arguments) add_to_checksum(argument, sum.add(name));
  }
  for (const Stored& stored : program.stored)
    sum.add(fmt::format("{} {} {}", stored.name, stored.requires_grad, stored.offset))
        .add(program.storages.at(stored.storage));
  return sum.add(fmt::format("{} {}", program.inputs, program.outputs)).hex();
}

void read_program(Program& program) {
  if (!program.storages.contains("archive_format") || !program.storages.contains("model.json"))
    throw InputError(
        "it is not an archive of torch.export.save from PyTorch 2.11 or later. For a state dict, use init.from");
  if (program.storages["byteorder"] == "big") throw InputError("it comes from a big-endian machine");
  const Tree model = json_in(program.storages, "model.json");
  check_version(model);
  const Tree& module = model.at("graph_module");
  GraphReader reader(program, module.at("graph"));
  read_inputs(module.at("signature").at("input_specs"), reader, program);
  reader.read_nodes();
  read_outputs(module.at("signature").at("output_specs"), reader, program);
  for (const auto& [symbol, range] : model.at("range_constraints").items()) {
    if (range.at("max_val").is_number_integer()) program.upper_bounds[symbol] = range["max_val"];
  }
  program.checksum = checksum_of(program);
}

}  // namespace

Program parse(std::map<std::string, std::string> files, const std::string& name) {
  Program program{.file = name, .storages = std::move(files)};
  try {
    try {
      read_program(program);
    } catch (const Tree::exception& error) {
      fail_damaged(error.what());
    }
  } catch (const InputError& error) {
    throw InputError("{} cannot be read as an exported model: {}", name, error.what());
  }
  return program;
}

Program read(const fs::path& path) {
  const auto is_wanted = [](const std::string& name) { return !name.ends_with(".pt"); };
  return parse(read_archive(read_file(path, kMaxDataFileBytes), path, is_wanted), path);
}

}  // namespace stoker::pt2
