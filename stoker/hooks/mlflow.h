#pragma once

#include <map>
#include <memory>

#include "stoker/hooks/hook.h"

namespace stoker {

/// Reads a map of texts. The keys of nested maps are joined with dots.
template <>
struct Codec<std::map<std::string, std::string>> {
  static std::string expected() { return "a map of texts"; }
  static void read(const Source& source, const Registry& registry, std::map<std::string, std::string>& target);
  static Value write(const std::map<std::string, std::string>& texts, Selection selection);
};

struct MlflowOptions {
  using Kind = Hook;
  static constexpr auto kName = "mlflow";
  static constexpr auto kHelp = "Sends the run's parameters and metrics to an MLflow server, in the background";

  std::optional<std::string> uri;
  std::string experiment = "Default";
  std::optional<std::string> name;
  std::map<std::string, std::string> tags;

  void describe(Fields& fields);
  void complete() const;
  std::unique_ptr<Hook> build(const Hook::Context& context) const;
};

}  // namespace stoker
