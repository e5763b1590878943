#include "stoker/text/bpe/definition.h"

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "stoker/base/text.h"
#include "stoker/text/bpe/characters.h"

namespace stoker::bpe {
namespace {

/// The search for added tokens may read this many bytes at each position of a text.
constexpr size_t kMaxAddedTokenBytes = 1000;

constexpr std::array kTokenRoles{"bos_token", "eos_token", "unk_token", "sep_token",
                                 "pad_token", "cls_token", "mask_token"};

/// Returns the spelling of a token that a file gives as a string or as an object.
std::string spelling_in(const SortedJson& token) { return token.is_object() ? token.at("content") : token; }

/// Fills a `Definition` from one file after another.
class DefinitionReader {
 public:
  explicit DefinitionReader(Definition& target) : target_(target) {}

  void read_tokenizer(const SettingsFile& file) {
    target_.file = file.name();
    const SortedJson& model = file.root().at("model");
    if (model.value("type", "BPE") != "BPE") file.refuse("model.type", "BPE", model.at("type"));
    for (const std::string key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const SortedJson& value = member(model, key);
      const bool is_off = value.is_string() ? value.get<std::string>().empty() : value.is_null() || value == 0;
      if (!is_off) file.refuse("model." + key, "null", value);
    }
    target_.steps = Steps::read(file);
    target_.ignores_merges = member(model, "ignore_merges") == true;
    read_vocabulary(model.at("vocab"), file);
    check_alphabet(model, file);
    for (const SortedJson& merge : model.at("merges")) target_.merges.push_back(read_merge(merge, file));
    for (const SortedJson& token : member(file.root(), "added_tokens")) add_numbered(token, token.at("id"), file);
    read_decoder(file);
  }

  /// Reads `tokenizer_config.json`, except for the roles of tokens.
  void read_config(const SettingsFile& file) {
    const SortedJson& config = file.root();
    if (member(config, "split_special_tokens") == true) file.refuse("split_special_tokens", "false", true);
    // In transformers, these classes let the setting override tokenizer.json.
    const SortedJson& prefix = member(config, "add_prefix_space");
    const std::string family = class_of(config);
    const bool is_heeded = target_.steps.is_byte_level ? family == "GPT2" || family == "Qwen2" : family == "Llama";
    if (is_heeded && prefix.is_boolean() && prefix != target_.steps.adds_prefix())
      file.reject("add_prefix_space", fmt::format("{}, as in tokenizer.json", target_.steps.adds_prefix()), prefix);

    std::map<double, const SortedJson*> by_id;
    for (const auto& [id, token] : member(config, "added_tokens_decoder").items())
      by_id[parse_number(id).value_or(-1)] = &token;
    for (const auto& [id, token] : by_id) add_numbered(*token, id, file);

    const SortedJson& templates = member(config, "chat_template");
    if (templates.is_array()) {
      for (const SortedJson& entry : templates) {
        if (entry.at("name") == "default") target_.chat_template = entry.at("template").get<std::string>();
      }
    } else if (!templates.is_null()) {
      target_.chat_template = (templates.is_object() ? templates.at("default") : templates).get<std::string>();
    }
  }

  /// Reads the roles of tokens from `file`, except for those that an earlier file has settled.
  void read_roles(const SettingsFile& file) {
    for (const std::string role : kTokenRoles) {
      if (!file.root().contains(role) || !settled_roles_.insert(role).second) continue;
      if (const SortedJson& token = file.root().at(role); !token.is_null() && !spelling_in(token).empty())
        give_role(role, add_by_name(token, file));
    }
    for (const std::string key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const SortedJson& token : member(file.root(), key)) add_by_name(token, file);
    }
  }

  /// Gives the roles that no file has mentioned to the tokens that the tokenizer's class has as defaults. Without a
  /// class, transformers takes it from the model's type, for which the kind of vocabulary stands in here.
  void take_default_roles(const SettingsFile& config) {
    static const std::map<std::string, std::map<std::string, std::string>> kDefaults{
        {"GPT2", {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}}},
        {"Qwen2", {{"eos_token", "<|endoftext|>"}, {"pad_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}}},
        {"Llama", {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}}}};
    std::string family = class_of(config.root());
    if (family.empty()) family = target_.steps.is_byte_level ? "GPT2" : "Llama";
    if (!kDefaults.contains(family)) return;
    for (const auto& [role, token] : kDefaults.at(family)) {
      if (!settled_roles_.contains(role) && target_.id_of(token)) give_role(role, add_by_name(token, config));
    }
  }

  /// Reads which tokens transformers puts around a text. The roles must be known.
  void read_post_processor(const SettingsFile& file) {
    for (const SortedJson* part : components_of(member(file.root(), "post_processor"), "processors")) {
      const SortedJson& type = part->at("type");
      if (type == "ByteLevel") continue;
      if (type != "TemplateProcessing") file.refuse("post_processor", "ByteLevel or TemplateProcessing", type);
      std::vector<SortedJson> layout;  // It has the ids of each special token, and null for the text.
      for (const SortedJson& piece : part->at("single")) {
        const SortedJson& name = member(member(piece, "SpecialToken"), "id");
        layout.push_back(name.is_null() ? name : part->at("special_tokens").at(name.get<std::string>()).at("ids"));
      }
      read_layout(layout, part->at("single"), file);
    }
  }

  void read_stop_ids(const SettingsFile& file) {
    if (const auto eos = target_.named("eos_token")) target_.stop_ids.push_back(*eos);
    // Iterating over a single number gives that number.
    for (const SortedJson& id : member(file.root(), "eos_token_id")) {
      const int32_t stop = checked_id(id, target_.tokens.size(), "eos_token_id", file);
      if (std::ranges::count(target_.stop_ids, stop) == 0) target_.stop_ids.push_back(stop);
    }
  }

 private:
  /// Returns the start of the class's name, such as "Llama" for `LlamaTokenizerFast`.
  static std::string class_of(const SortedJson& config) {
    const SortedJson& given = member(config, "tokenizer_class");
    const std::string name = given.is_string() ? given.get<std::string>() : "";
    return name == "TokenizersBackend" ? name : name.substr(0, name.find("Tokenizer"));
  }

  static int32_t checked_id(const SortedJson& id, size_t count, std::string_view setting, const SettingsFile& file) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= count)
      file.reject(setting, fmt::format("a whole number below {}", count), id);
    return id.get<int32_t>();
  }

  void read_vocabulary(const SortedJson& vocabulary, const SettingsFile& file) {
    if (!vocabulary.is_object()) file.reject("model.vocab", "an object", vocabulary.type_name());
    target_.model_size = static_cast<int32_t>(vocabulary.size());
    target_.tokens.resize(vocabulary.size());
    target_.ids.reserve(vocabulary.size());
    for (const auto& [token, number] : vocabulary.items()) {
      const int32_t id = checked_id(number, vocabulary.size(), "each id in model.vocab", file);
      if (token.empty() || !target_.tokens[id].empty())
        file.reject("each id in model.vocab", "that of exactly one token that is not empty", id);
      target_.tokens[id] = token;
      target_.ids.emplace(token, id);
    }
  }

  /// Checks that encoding never needs the unknown token. A byte-level model without one drops the bytes that it lacks.
  void check_alphabet(const SortedJson& model, const SettingsFile& file) const {
    const bool has_fallback = member(model, "byte_fallback") == true;
    const bool is_byte_level = target_.steps.is_byte_level;
    if (!is_byte_level && !has_fallback)
      file.refuse("model.byte_fallback", "true, unless the pre_tokenizer is ByteLevel", member(model, "byte_fallback"));
    if (is_byte_level && !has_fallback && member(model, "unk_token").is_null()) return;
    for (int byte = 0; byte < 256; ++byte) {
      const std::string raw(1, static_cast<char>(byte));
      const std::string token = is_byte_level ? byte_level_spelling(raw) : fallback_spelling(byte);
      if (!target_.id_of(token) && (is_byte_level || !target_.id_of(raw)))
        file.refuse("model.vocab", "complete, with a token for each byte", "no token " + token);
    }
  }

  /// Reads a merge, which is a pair in newer files, and a string with a space in older ones.
  Merge read_merge(const SortedJson& merge, const SettingsFile& file) const {
    const auto parts = merge.is_string() ? split(merge.get<std::string>(), ' ') : merge.get<std::vector<std::string>>();
    if (parts.size() == 2) {
      const auto left = target_.id_of(parts[0]);
      const auto right = target_.id_of(parts[1]);
      const auto result = target_.id_of(parts[0] + parts[1]);
      if (left && right && result) return {*left, *right, *result};
    }
    file.reject("each of model.merges", "two tokens of model.vocab that join into a third", merge);
  }

  void read_decoder(const SettingsFile& file) {
    const bool is_byte_level = target_.steps.is_byte_level;
    for (const SortedJson* part : components_of(member(file.root(), "decoder"), "decoders")) {
      const SortedJson& type = part->at("type");
      const bool strips =
          type == "Strip" && part->at("content") == " " && part->at("start") == 1 && part->at("stop") == 0;
      const bool restores_spaces =
          type == "Replace" && member(part->at("pattern"), "String") == kSpaceMark && part->at("content") == " ";
      const bool suits_fallback =
          strips || restores_spaces || type == "ByteFallback" || type == "Fuse" || type == "Metaspace";
      if (is_byte_level ? type != "ByteLevel" : !suits_fallback)
        file.refuse("decoder", is_byte_level ? "ByteLevel" : "Metaspace, or a sequence like that of Llama 2", *part);
      target_.strips_first_space |= strips || (type == "Metaspace" && target_.steps.adds_prefix());
    }
  }

  void read_layout(std::span<const SortedJson> layout, const SortedJson& given, const SettingsFile& file) {
    const auto is_role = [&](const SortedJson& ids, const std::string& role) {
      return ids == SortedJson::array({target_.named(role).value_or(-1)}) && target_.named(role);
    };
    if (!layout.empty() && layout.front().size() == 1 && !target_.named("bos_token")) {
      const int32_t id = checked_id(layout.front().at(0), target_.tokens.size(), "each id in post_processor", file);
      give_role("bos_token", add_by_name(target_.tokens[id], file));
    }
    if (!layout.empty() && !target_.adds_bos && is_role(layout.front(), "bos_token")) {
      target_.adds_bos = true;
      layout = layout.subspan(1);
    }
    if (!layout.empty() && is_role(layout.back(), "eos_token")) layout = layout.first(layout.size() - 1);
    if (layout.size() != 1 || !layout.front().is_null())
      file.refuse("post_processor.single", "the text, with at most bos_token before it and eos_token after it", given);
  }

  /// Adds a token, or changes the settings of one that was added before. As in transformers, a spelling that is not in
  /// the vocabulary gets the next free id.
  int32_t add(const SortedJson& token, bool is_special, const SettingsFile& file) {
    const std::string spelling = spelling_in(token);
    if (spelling.empty() || spelling.size() > kMaxAddedTokenBytes)
      file.refuse("an added token", fmt::format("1 to {} bytes long", kMaxAddedTokenBytes), spelling);
    if (member(token, "single_word") == true) file.refuse("single_word of an added token", "false", token);
    const auto [entry, is_new] = target_.ids.emplace(spelling, static_cast<int32_t>(target_.tokens.size()));
    if (is_new) target_.tokens.push_back(spelling);
    const SortedJson& normalized = member(token, "normalized");
    target_.added[entry->second] = {.is_special = is_special,
                                    .is_normalized = normalized.is_null() ? !is_special : normalized.get<bool>(),
                                    .strips_left = member(token, "lstrip") == true,
                                    .strips_right = member(token, "rstrip") == true};
    return entry->second;
  }

  void add_numbered(const SortedJson& token, const SortedJson& given_id, const SettingsFile& file) {
    const int32_t id = add(token, member(token, "special") == true, file);
    if (given_id != id) file.reject("the id of an added token", fmt::format("{}, by its position", id), token);
  }

  /// Adds a special token, unless its spelling was added before.
  int32_t add_by_name(const SortedJson& token, const SettingsFile& file) {
    const std::optional<int32_t> id = target_.id_of(spelling_in(token));
    return id && target_.added.contains(*id) ? *id : add(token, true, file);
  }

  void give_role(const std::string& role, int32_t id) {
    target_.roles[role] = id;
    target_.added.at(id).is_special = true;
  }

  Definition& target_;
  std::set<std::string> settled_roles_;
};

}  // namespace

Definition Definition::read(const std::map<std::string, std::string>& files, const std::string& place) {
  if (!files.contains("tokenizer.json"))
    throw InputError("{} has no tokenizer.json; save the tokenizer there with transformers", place);
  const auto parse = [&](const std::string& name) {
    return SettingsFile(files.contains(name) ? std::string_view(files.at(name)) : "{}", name + " of " + place);
  };
  Definition definition;
  DefinitionReader reader(definition);
  const auto read = [&](const SettingsFile& file, auto part) { file.read([&] { (reader.*part)(file); }); };

  const SettingsFile tokenizer = parse("tokenizer.json");
  const SettingsFile config = parse("tokenizer_config.json");
  read(tokenizer, &DefinitionReader::read_tokenizer);
  read(config, &DefinitionReader::read_config);
  // transformers reads the older file only if the config is of the older kind too, and then lets it take precedence.
  if (!config.root().contains("added_tokens_decoder"))
    read(parse("special_tokens_map.json"), &DefinitionReader::read_roles);
  read(config, &DefinitionReader::read_roles);
  read(config, &DefinitionReader::take_default_roles);
  read(tokenizer, &DefinitionReader::read_post_processor);
  read(parse("generation_config.json"), &DefinitionReader::read_stop_ids);
  if (files.contains("chat_template.jinja")) definition.chat_template = files.at("chat_template.jinja");
  return definition;
}

std::optional<int32_t> Definition::id_of(std::string_view token) const {
  const auto found = ids.find(token);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

bool Definition::is_special(int32_t id) const {
  const auto found = added.find(id);
  return found != added.end() && found->second.is_special;
}

std::optional<int32_t> Definition::named(const std::string& role) const {
  return roles.contains(role) ? std::optional(roles.at(role)) : std::nullopt;
}

}  // namespace stoker::bpe
