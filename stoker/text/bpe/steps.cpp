#include "stoker/text/bpe/steps.h"

#include <algorithm>

#include "stoker/text/bpe/characters.h"

namespace stoker::bpe {
namespace {

/// The most steps in a normalizer or a pre-tokenizer. Encoding recurses once for each.
constexpr size_t kMaxSteps = 16;

Step splitting_step(std::string_view source, const SettingsFile& file, Step::Kind kind = Step::Kind::kSplit) {
  return {.kind = kind, .pattern = Pattern(std::string(source), file.name())};
}

Step read_normalizer(const SortedJson& part, const SettingsFile& file) {
  const SortedJson& type = part.at("type");
  if (type == "NFC") return {Step::Kind::kCompose};
  if (type == "Prepend" && part.at("prepend") == kSpaceMark) return {Step::Kind::kPrepend, kSpaceMark};
  if (type == "Replace" && member(part.at("pattern"), "String") == " " && part.at("content") == kSpaceMark)
    return {Step::Kind::kMarkSpaces};
  file.refuse("normalizer", "NFC, Prepend of \"▁\", or Replace of a space by \"▁\"",
              type == "Prepend" || type == "Replace" ? part : type);
}

Step read_split(const SortedJson& part, const SettingsFile& file) {
  const SortedJson& source = member(part.at("pattern"), "Regex");
  if (!source.is_string()) file.refuse("pre_tokenizer.pattern", "a Regex", part.at("pattern"));
  const SortedJson& behavior = part.at("behavior");
  if (behavior == "Isolated") return splitting_step(source.get<std::string>(), file);
  if (behavior == "Removed" && part.value("invert", false))
    return splitting_step(source.get<std::string>(), file, Step::Kind::kKeepMatches);
  file.refuse("pre_tokenizer.behavior", "Isolated, or Removed with invert", behavior);
}

void read_metaspace(const SortedJson& part, const SettingsFile& file, std::vector<Step>& steps) {
  if (part.at("replacement") != kSpaceMark) file.refuse("pre_tokenizer.replacement", "\"▁\"", part.at("replacement"));
  if (std::ranges::count(steps, Step::Kind::kMarkSpaces, &Step::kind) > 0)
    file.refuse("pre_tokenizer", "a sequence with at most one Metaspace", part);
  steps.push_back({Step::Kind::kMarkSpaces});
  const std::string scheme = part.value("add_prefix_space", true) ? part.value("prepend_scheme", "always") : "never";
  if (scheme == "always" || scheme == "first") {
    steps.push_back({scheme == "first" ? Step::Kind::kEnsureFirstPrefix : Step::Kind::kEnsurePrefix, kSpaceMark});
  } else if (scheme != "never") {
    file.refuse("pre_tokenizer.prepend_scheme", "always, first or never", scheme);
  }
  if (part.value("split", true)) steps.push_back(splitting_step("▁[^▁]*", file));
}

void read_pre_tokenizer(const SortedJson& part, const SettingsFile& file, Steps& steps) {
  const SortedJson& type = part.at("type");
  std::vector<Step>& list = steps.pre_tokenizer;
  if (steps.is_byte_level) file.refuse("the pre_tokenizer after ByteLevel", "absent", type);
  if (type == "ByteLevel") {
    steps.is_byte_level = true;
    if (part.at("add_prefix_space").get<bool>()) list.push_back({Step::Kind::kEnsurePrefix, " "});
    if (part.value("use_regex", true)) list.push_back(splitting_step(kGpt2Words, file));
  } else if (type == "Digits") {
    const char* repeat = part.at("individual_digits").get<bool>() ? "" : "+";
    list.push_back(splitting_step(std::string(kSingleDigit) + repeat, file));
  } else if (type == "Split") {
    list.push_back(read_split(part, file));
  } else if (type == "Metaspace") {
    read_metaspace(part, file, list);
  } else {
    file.refuse("pre_tokenizer", "ByteLevel, Digits, Metaspace or Split", type);
  }
}

}  // namespace

EditedText Step::rewrite(std::string_view text, bool is_first) const {
  if (kind == Kind::kCompose) return EditedText::composed(text);
  if (kind == Kind::kMarkSpaces) return EditedText::with_space_marks(text);
  const bool is_due =
      kind == Kind::kPrepend || (!text.starts_with(prefix) && (kind == Kind::kEnsurePrefix || is_first));
  return EditedText::with_prefix(is_due ? prefix : "", text);
}

std::vector<Range> Step::split(std::string_view text) const {
  std::vector<Range> pieces;
  int64_t done = 0;
  const auto add_gap = [&](int64_t end) {
    if (kind == Kind::kSplit && done < end) pieces.push_back({done, end});
  };
  for (const Range match : pattern ? pattern->find_all(text) : std::vector<Range>()) {
    add_gap(match.begin);
    if (!match.empty()) pieces.push_back(match);
    done = match.end;
  }
  add_gap(std::ssize(text));
  return pieces;
}

Steps Steps::read(const SettingsFile& file) {
  const auto parts = [&](const std::string& key, const std::string& list) {
    std::vector<const SortedJson*> all = components_of(member(file.root(), key), list);
    if (all.size() > kMaxSteps)
      file.refuse(fmt::format("the length of the {}", key), fmt::format("at most {}", kMaxSteps), all.size());
    return all;
  };
  Steps steps;
  for (const SortedJson* part : parts("normalizer", "normalizers"))
    steps.normalizer.push_back(read_normalizer(*part, file));
  for (const SortedJson* part : parts("pre_tokenizer", "pretokenizers")) read_pre_tokenizer(*part, file, steps);
  return steps;
}

std::string Steps::normalized(std::string text) const {
  for (const Step& step : normalizer) text = step.rewrite(text, true).text();
  return text;
}

bool Steps::adds_prefix() const {
  const auto has_prefix = [](const Step& step) { return !step.prefix.empty(); };
  return std::ranges::any_of(normalizer, has_prefix) || std::ranges::any_of(pre_tokenizer, has_prefix);
}

std::vector<const SortedJson*> components_of(const SortedJson& component, const std::string& list) {
  if (component.is_null()) return {};
  if (component.at("type") != "Sequence") return {&component};
  std::vector<const SortedJson*> all;
  for (const SortedJson& part : component.at(list))
    std::ranges::copy(components_of(part, list), std::back_inserter(all));
  return all;
}

bool writes_pairs_as_roberta(const SettingsFile& file) {
  bool is_found = false;
  file.read([&] {
    for (const SortedJson* part : components_of(member(file.root(), "post_processor"), "processors")) {
      SortedJson specials;
      for (const SortedJson& piece : member(*part, "pair"))
        specials.push_back(member(member(piece, "SpecialToken"), "id"));
      is_found |= member(*part, "type") == "RobertaProcessing" ||
                  specials == SortedJson{"<s>", nullptr, "</s>", "</s>", nullptr, "</s>"};
    }
  });
  return is_found;
}

}  // namespace stoker::bpe
