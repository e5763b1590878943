#include "stoker/checkpoint/programs.h"

#include "stoker/config/codec.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/own_folders.h"
#include "stoker/formats/pt2.h"

namespace stoker {
namespace {

struct ProgramKey {
  std::string section;
  const char* type;
  const char* option;

  std::string key() const { return join_keys(section, option); }
};

/// Calls `visit(key, path)` for each archive that the recipe names.
template <class Visit>
void for_each_program(const Value& recipe, const Visit& visit) {
  static const std::array<ProgramKey, 3> kKeys{
      {{"model", "exported", "file"}, {"model", "exported", "eval_file"}, {"task", "supervised", "loss_file"}}};
  const Source source{recipe, ""};
  for (const ProgramKey& key : kKeys) {
    const Value named = source.at(key.key()).value;
    if (source.at(key.section).at("type").value.text == key.type && named.is_scalar() && named.text != "none" &&
        !named.text.empty())
      visit(key, resolve_path(named.text, named.origin.folder));
  }
}

void set_option(Value& recipe, const std::string& section, const std::string& option, const std::string& text) {
  Value component = *recipe.find(section);
  Value value = Value::scalar(text);
  value.origin = component.origin;
  component.set(option, value);
  recipe.set(section, component);
}

}  // namespace

void identify_programs(Value& recipe) {
  std::map<std::string, std::string> checksums;
  for_each_program(recipe, [&](const ProgramKey& key, const fs::path& path) {
    if (!fs::is_regular_file(path))
      Source{recipe, ""}.at(key.key()).fail("must be a file that exists; got " + path.string());
    checksums[key.section] += pt2::read(path).checksum;
  });
  for (const auto& [section, checksum] : checksums) set_option(recipe, section, "checksum", checksum);
}

std::map<std::string, std::string> collect_programs(Value& recipe) {
  std::map<std::string, std::string> files;
  for_each_program(recipe, [&](const ProgramKey& key, const fs::path& path) {
    files[kept_program_name(key.key())] = read_file(path, kMaxDataFileBytes);
    set_option(recipe, key.section, key.option, kept_program_name(key.key()));
  });
  return files;
}

void use_kept_programs(Value& recipe, const fs::path& folder) {
  for_each_program(recipe, [&](const ProgramKey& key, const fs::path& /*path*/) {
    const fs::path kept = resolve_path(kept_program_name(key.key()), fs::absolute(folder));
    if (fs::exists(kept)) set_option(recipe, key.section, key.option, kept);
  });
}

}  // namespace stoker
