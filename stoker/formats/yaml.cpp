#include "stoker/formats/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/text.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

constexpr std::string_view kCommandLine = "command line";
constexpr std::string_view kNoBreakSpace = "\u00a0";

/// Turns yaml-cpp's nodes into `Value`s.
class YamlConverter {
 public:
  YamlConverter(std::string name, fs::path folder) : name_(std::move(name)), folder_(std::move(folder)) {}

  std::string place(const YAML::Mark& mark) const {
    return name_ == kCommandLine || mark.is_null() ? name_ : fmt::format("{}:{}", name_, mark.line + 1);
  }

  Value convert(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    if (depth > kMaxYamlDepth) {
      throw InputError("{}: nested more than {} levels deep; does an alias contain itself?", place(mark),
                       kMaxYamlDepth);
    }
    if (++values_ > kMaxYamlValues) {
      throw InputError("{}: more than {} values once aliases are expanded; use fewer", place(mark), kMaxYamlValues);
    }
    Value value;
    if (node.IsScalar()) {
      value = Value::scalar(counted(node, mark));
    } else if (node.IsSequence()) {
      value = Value::list();
      for (const YAML::Node& item : node) value.items.push_back(convert(item, item.Mark(), depth + 1));
    } else if (node.IsMap()) {
      value = convert_map(node, depth);
    }
    value.origin = {place(mark), folder_};
    return value;
  }

 private:
  const std::string& counted(const YAML::Node& scalar, const YAML::Mark& mark) {
    bytes_ += std::ssize(scalar.Scalar());
    if (bytes_ > kMaxExpandedYamlBytes) {
      throw InputError("{}: more than {} of text once aliases are expanded; use fewer", place(mark),
                       format_bytes(kMaxExpandedYamlBytes));
    }
    return scalar.Scalar();
  }

  Value convert_map(const YAML::Node& node, int depth) {
    Value map = Value::map();
    for (const auto& entry : node) {
      const YAML::Mark mark = entry.first.Mark();
      const std::string& key = counted(entry.first, mark);
      if (key.empty()) throw InputError("{}: a key must be a plain name", place(mark));
      if (key.find(':') != std::string::npos && entry.second.IsNull()) {
        throw InputError("{}: put a space after the colon in {}", place(mark), key);
      }
      if (const Value* earlier = map.find(key)) {
        throw InputError("{}: {} is already set at {}; keep one of them", place(mark), key, earlier->origin.place);
      }
      // Each dot in a key adds a level of nesting.
      map.set(key, convert(entry.second, mark, depth + 1 + static_cast<int>(std::ranges::count(key, '.'))));
    }
    return map;
  }

  std::string name_;
  fs::path folder_;
  int values_ = 0;
  int64_t bytes_ = 0;
};

/// Detects an endless loop in yaml-cpp, which keeps starting empty documents at a comma outside any brackets.
class EndlessLoopDetector final : public YAML::EventHandler {
 public:
  static void check(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (EndlessLoopDetector detector; parser.HandleNextDocument(detector);) {
    }
  }

  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos) throw YAML::ParserException(mark, "a stray character");
  }
  // NOLINTBEGIN(readability-named-parameter)
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, Anchor) override {}
  void OnAlias(const Mark&, Anchor) override {}
  void OnScalar(const Mark&, const std::string&, Anchor, const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnMapEnd() override {}
  // NOLINTEND(readability-named-parameter)

 private:
  int last_start_ = -1;
};

/// Replaces the no-break spaces in text copied from a web page, which yaml-cpp would treat as part of a key.
std::string replace_no_break_spaces(std::string text) {
  for (size_t at = 0; (at = text.find(kNoBreakSpace, at)) != std::string::npos;)
    text.replace(at, kNoBreakSpace.size(), " ");
  return text;
}

std::string_view remedy_for(const std::string& text) {
  if (text.find("```") != std::string::npos) return "remove the ``` lines";
  if (text.find("\n\t") != std::string::npos) return "indent with spaces, not tabs";
  return "check the brackets, quotes and indentation";
}

void emit_yaml(YAML::Emitter& out, const Value& value) {
  if (value.is_null()) {
    out << YAML::Null;
  } else if (value.is_scalar()) {
    // Quoting escapes the no-break space, so that it is not replaced when the text is parsed again.
    if (value.text.find(kNoBreakSpace) != std::string::npos) out << YAML::DoubleQuoted;
    out << value.text;
  } else if (value.is_list()) {
    if (std::ranges::none_of(value.items, &Value::is_map)) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Value& item : value.items) emit_yaml(item.is_map() ? out << YAML::Flow : out, item);
    out << YAML::EndSeq;
  } else {
    out << YAML::BeginMap;
    for (const Value& entry : value.items) emit_yaml(out << YAML::Key << entry.key << YAML::Value, entry);
    out << YAML::EndMap;
  }
}

}  // namespace

Value parse_yaml(const std::string& text, const std::string& name, const fs::path& folder) {
  YamlConverter converter(name, folder);
  std::vector<YAML::Node> documents;
  try {
    const std::string clean = name == kCommandLine ? text : replace_no_break_spaces(text);
    EndlessLoopDetector::check(clean);
    documents = YAML::LoadAll(clean);
  } catch (const YAML::Exception& error) {
    throw InputError("{}: not valid YAML ({}); {}", converter.place(error.mark), error.msg, remedy_for(text));
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.size() > 1) {
    throw InputError("{}: a second document starts here; remove the --- line before it",
                     converter.place(documents[1].Mark()));
  }
  return converter.convert(documents.empty() ? YAML::Node() : documents[0], YAML::Mark::null_mark(), 0);
}

Value read_yaml(const fs::path& path) {
  return parse_yaml(read_text(path, kMaxYamlBytes), path.string(), fs::absolute(path).parent_path());
}

Value parse_override(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string key(trim(assignment.substr(0, equals)));
  const std::vector<std::string> parts = split(key, '.');
  if (equals == std::string_view::npos || parts.size() > kMaxYamlDepth ||
      std::ranges::any_of(parts, &std::string::empty)) {
    throw InputError(R"({}: "{}" is not of the form key.path=value; quote a value that has spaces, as in )"
                     R"("train.duration=2 epochs")",
                     kCommandLine, assignment);
  }
  Value patch = Value::map();
  patch.origin.place = kCommandLine;
  try {
    patch.set(key, parse_yaml(std::string(assignment.substr(equals + 1)), patch.origin.place));
  } catch (const InputError& error) {
    throw InputError("{}, in {}", error.what(), assignment);
  }
  return patch;
}

std::string to_yaml(const Value& value) {
  YAML::Emitter out;
  out.SetNullFormat(YAML::LowerNull);
  emit_yaml(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace stoker
