#include <algorithm>
#include <set>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/conll.h"
#include "stoker/formats/tables/columns.h"
#include "stoker/formats/tables/lists.h"
#include "stoker/formats/text_file.h"
#include "stoker/text/entities.h"

namespace stoker {
namespace {

struct PlacedSentence : TaggedSentence {
  std::string place;
};

/// Returns the list in the column `given`, or by default in the one column that has a usual name.
std::vector<std::string> list_in_row(const Json& row, const std::optional<std::string>& given,
                                     const std::vector<std::string>& usual, const char* key, const std::string& place) {
  std::vector<std::string> names;
  std::vector<std::string> candidates;
  for (const auto& [name, value] : row.items()) {
    names.push_back(name);
    if (std::ranges::count(usual, lowercase(name)) > 0) candidates.push_back(name);
  }
  if (!given && candidates.size() != 1)
    throw OptionError(key, "is auto, but {} does not have just one column named {}. Set it to one of {}", place,
                      fmt::join(usual, " or "), list_some(names));
  const std::string& name = names[find_column(names, given ? *given : candidates.front(), place)];
  const auto list = parse_list(row[name].is_string() ? row[name].get<std::string>() : dump(row[name]));
  if (!list)
    throw InputError(R"({}: {} must be a list with an item for each word, such as ["Hello", "Paris"])", place, name);
  return *list;
}

ConllColumns conll_columns(const TaggedTextOptions& options, const fs::path& file) {
  const auto number = [&](const char* key, const std::optional<std::string>& column) {
    if (column && !numbered_column(*column))
      throw OptionError(key, "must be a column's number from 1, because {} is in CoNLL format; got {}", file.string(),
                        *column);
    return column ? numbered_column(*column) : std::nullopt;
  };
  return {number("text", options.text).value_or(0), number("label", options.label)};
}

/// CoNLL files are often named .tsv. A table of that name has lists in its second line.
bool is_conll(const fs::path& file, const Encoding& encoding) {
  if (!is_table_file(file)) return true;
  if (!matches("*.t[sa][vb]*", lowercase(file.filename().string()))) return false;
  LineReader lines(file, encoding);
  lines.next();
  const auto is_list = [](const std::string& cell) {
    return cell.find('[') <= 1 && cell.find(']') != std::string::npos;
  };
  return std::ranges::count_if(split(lines.next().value_or(""), '\t'), is_list) < 2;
}

std::vector<PlacedSentence> read_tagged(const std::vector<fs::path>& files, const TaggedTextOptions& options) {
  std::vector<PlacedSentence> sentences;
  for (const fs::path& file : files) {
    const auto place = [&](int64_t line) { return fmt::format("{}:{}", file.string(), line); };
    if (is_conll(file, options.encoding)) {
      read_conll(file, options.encoding, conll_columns(options, file),
                 [&](const TaggedSentence& one) { sentences.push_back({one, place(one.line)}); });
      continue;
    }
    const std::vector<std::string> word_names{"tokens", "words"};
    read_table(
        file, {.encoding = options.encoding, .keeps_all_columns = true, .possible_columns = word_names},
        [&](const TableRow& row) {
          const TaggedSentence one{
              row.line, list_in_row(row.all, options.text, word_names, "text", place(row.line)),
              list_in_row(row.all, options.label, {"ner_tags", "tags", "labels", "ner"}, "label", place(row.line))};
          if (one.words.size() != one.tags.size())
            throw InputError("{}: this row has {} words and {} tags; give each word one tag", place(row.line),
                             one.words.size(), one.tags.size());
          sentences.push_back({one, place(row.line)});
        });
  }
  return sentences;
}

/// Returns O and then the other tags by type. A type with a `B-` tag also gets its `I-` tag, which another split may
/// need.
std::vector<std::string> tags_in(const std::vector<PlacedSentence>& sentences) {
  constexpr size_t kMostTags = 1000;
  std::set<std::string> names;
  for (const PlacedSentence& sentence : sentences) {
    for (const std::string& tag : sentence.tags) {
      if (parse_number(tag))
        throw InputError(
            "{}: the tag {} is a number. List the tags' names in data.classes, starting with that of 0, as in [O, "
            "B-person, I-person]",
            sentence.place, tag);
      names.insert(tag);
      if (tag.starts_with("B-")) names.insert("I" + tag.substr(1));
    }
  }
  if (names.size() < 2 || names.size() > kMostTags)
    throw OptionError("label", "must be a column with 2 to {} different tags; it has {}", format_count(kMostTags),
                      format_count(std::ssize(names)));
  std::vector<std::string> sorted(names.begin(), names.end());
  std::ranges::stable_sort(sorted, {},
                           [](const std::string& name) { return name == "O" ? "" : Tag::parse(name).type; });
  return sorted;
}

class TaggedSamples final : public TextSamples {
 public:
  TaggedSamples(const std::vector<PlacedSentence>& sentences, const TextSchema& schema, const fs::path& file)
      : classes_(schema.classes) {
    int64_t tokens = 0;
    int64_t unknown_tokens = 0;
    int64_t long_sentences = 0;
    for (const PlacedSentence& sentence : sentences) {
      const size_t first = samples_.size();
      for (size_t word = 0;
           TokenSample& sample : TokenSample::of_words(sentence.words, *schema.tokenizer, schema.max_length)) {
        const auto words = std::span(sentence.words).subspan(word, sample.masked.size());
        previews_.push_back({{"text", fmt::format("{}", fmt::join(words, " "))},
                             {"words", std::vector(words.begin(), words.end())},
                             {"place", sentence.place}});
        for (TokenSample::Masked& start : sample.masked) start.id = number_of(sentence.tags[word++], sentence.place);
        tokens += std::ssize(sample.ids) - 2;
        unknown_tokens += std::ranges::count(sample.ids, schema.tokenizer->special().unknown);
        checksum_.add({reinterpret_cast<const char*>(sample.ids.data()), sizeof(int32_t) * sample.ids.size()});
        samples_.push_back(std::move(sample));
      }
      for (const std::string& tag : sentence.tags) checksum_.add(tag);
      long_sentences += samples_.size() > first + 1 ? 1 : 0;
    }
    refuse_unknown_text(tokens, unknown_tokens, file);
    if (long_sentences > 0)
      log::info("{} sentences of {} have more than data.max_length, {} tokens, so they are split between words",
                format_count(long_sentences), file.string(), schema.max_length);
  }

  int64_t size() const override { return std::ssize(samples_); }
  int64_t tokens(int64_t index) const override { return std::ssize(samples_[static_cast<size_t>(index)].ids); }
  TokenSample get(const Slot& slot) const override { return samples_[static_cast<size_t>(slot.index)]; }
  Json preview(int64_t index) const override { return previews_[static_cast<size_t>(index)]; }
  std::string fingerprint() const override { return checksum_.hex(); }

  /// Groups the sentences by their rarest tag.
  Labels labels() const override {
    const std::vector<int64_t> counts = count_tags(Subset(Range{0, size()}));
    const auto count_of = [&](const TokenSample::Masked& word) { return counts[static_cast<size_t>(word.id)]; };
    Labels strata{classes_.names()};
    for (const TokenSample& sample : samples_)
      strata.of_samples.push_back(std::ranges::min(sample.masked, {}, count_of).id);
    return strata;
  }

  Json summarize(const Subset& trained) const override { return {{"class_counts", count_tags(trained)}}; }

 private:
  /// A number stands for the class at that place, as in Hugging Face's data sets.
  int32_t number_of(const std::string& tag, const std::string& place) const {
    if (const std::optional<int64_t> found = classes_.find(tag)) return static_cast<int32_t>(*found);
    const double number = parse_number(tag).value_or(-1);
    if (number >= 0 && number < static_cast<double>(classes_.names().size()) && number == std::floor(number))
      return static_cast<int32_t>(number);
    throw InputError(
        "{}: the sentence that starts here has the tag {}, which is not in the training data or in data.classes; {}",
        place, tag, suggest(tag, classes_.names()));
  }

  std::vector<int64_t> count_tags(const Subset& subset) const {
    std::vector<int64_t> counts(classes_.names().size());
    for (const int64_t index : subset.indices()) {
      for (const TokenSample::Masked& word : samples_[static_cast<size_t>(index)].masked)
        ++counts[static_cast<size_t>(word.id)];
    }
    return counts;
  }

  ClassList classes_;
  std::vector<TokenSample> samples_;
  std::vector<Json> previews_;
  Crc32c checksum_;
};

void refuse_numbered_words(const std::vector<PlacedSentence>& sentences) {
  const auto counts_up = [](const PlacedSentence& one) {
    return !one.words.empty() && one.words[0].starts_with('1') && parse_number(one.words.back());
  };
  if (2 * std::ranges::count_if(sentences, counts_up) > std::ssize(sentences))
    throw OptionError("text",
                      "must be the column of the words, and the first one of {} numbers them. For CoNLL-U, set "
                      "data.text=2 and data.label=4",
                      sentences.front().place);
}

}  // namespace

void TaggedTextOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields
      .add("text", text,
           "The column of the words. auto is the first column of a CoNLL file, or the list named tokens or words")
      .or_word("auto");
  fields
      .add("label", label,
           "The column of the tags. auto is the last column of a CoNLL file, or the list named ner_tags, tags, labels "
           "or ner")
      .or_word("auto");
  describe_classes(fields, classes);
  fields
      .add("max_length", max_length,
           "The maximum number of tokens in a sample; a longer sentence is split between words")
      .at_least(8)
      .at_most(kMaxTokens);
  describe_encoding(fields, encoding);
}

std::unique_ptr<DataSource> TaggedTextOptions::build(const DataSource::Context& context) const {
  TextSchema schema{.tokenizer = tokenizer(context), .max_length = max_length, .target = Target::kTags};
  if (const std::optional<ClassList> known = known_classes(classes, context)) schema.classes = known->names();
  const auto read = [&](const std::vector<fs::path>& files) {
    const std::vector<PlacedSentence> sentences = read_tagged(files, *this);
    if (!text) refuse_numbered_words(sentences);
    if (schema.classes.empty() && !sentences.empty()) schema.classes = tags_in(sentences);
    return std::make_shared<TaggedSamples>(sentences, schema, files.front());
  };
  return make_source(schema, read, context);
}

}  // namespace stoker
