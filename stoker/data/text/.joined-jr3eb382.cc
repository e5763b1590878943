#include "stoker/data/text/parallel_text.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/split_source.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/row_cache.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/parallel_files.h"

namespace stoker {
namespace {

/// The files of one split, found.
class Corpus {
 public:
  Corpus(const PairFiles& given, std::vector<std::string> columns, const std::string& key)
      : is_table_(!given.tsv.empty()),
        files_(is_table_ ? find_files(given.tsv, key) : find_files(given.source, key + ".source")),
        columns_(std::move(columns)) {
    const std::vector<fs::path> targets = find_files(given.target, key + ".target");
    if (is_table_ && (!given.source.empty() || !targets.empty()))
      throw OptionError(key, "has both a tsv and a source or target; set {}.tsv=null to use the latter", key);
    if (files_.empty() || (!is_table_ && targets.size() != files_.size())) {
      throw OptionError(key, "must be one TSV file, or {{source, target}} with equally many files; got {} and {}",
                        files_.size(), targets.size());
    }
    files_.insert(files_.end(), targets.begin(), targets.end());
  }

  const std::vector<fs::path>& files() const { return files_; }
  std::string settings() const { return is_table_ ? fmt::format("table {}", columns_) : "sides"; }

  void read(const std::function<void(const SentencePair&, const fs::path& file)>& handle) const {
    const size_t count = is_table_ ? files_.size() : files_.size() / 2;
    for (size_t i = 0; i < count; ++i) {
      const auto with_file = [&](const SentencePair& pair) { handle(pair, files_[i]); };
      if (is_table_) {
        read_tabbed_file(files_[i], columns_, with_file);
      } else {
        read_aligned_files(files_[i], files_[count + i], with_file);
      }
    }
  }

 private:
  bool is_table_;
  std::vector<fs::path> files_;
  std::vector<std::string> columns_;
};

/// Text at the end of a row: its size, and its bytes four to a number.
void append_text(std::vector<int32_t>& row, std::string_view text) {
  row.push_back(static_cast<int32_t>(text.size()));
  const size_t start = row.size();
  row.resize(start + (text.size() + 3) / 4);
  std::ranges::copy(text, reinterpret_cast<char*>(row.data() + start));
}

std::string_view text_in(std::span<const int32_t> rest) {
  return {reinterpret_cast<const char*>(rest.data() + 1), static_cast<size_t>(rest.front())};
}

/// An even sample of both sides, which is all of them in a small corpus.
std::vector<std::string> sample_lines(const Corpus& corpus) {
  constexpr int64_t kMostLines = 2'000'000;
  const Random random = Random(0).fork("vocabulary");
  std::vector<std::string> lines;
  int64_t seen = 0;
  corpus.read([&](const SentencePair& pair, const fs::path& /*file*/) {
    for (const std::string_view line : {trim(pair.source), trim(pair.target)}) {
      const int64_t place = seen < kMostLines ? seen : random.below(seen, seen + 1);
      lines.resize(static_cast<size_t>(std::min(++seen, kMostLines)));
      if (place < kMostLines) lines[static_cast<size_t>(place)] = line;
    }
  });
  if (lines.empty()) throw OptionError("train", "must hold sentences; {} has none", corpus.files().front().string());
  return lines;
}

std::shared_ptr<const SentencePiece> learn_vocabulary(const Corpus& corpus, int64_t size) {
  const RowCache cache(corpus.files(), fmt::format("vocabulary {} {}", size, corpus.settings()), [&](const auto& add) {
    log::info("learning a vocabulary of up to {} pieces", format_count(size));
    std::vector<int32_t> row;
    append_text(row, SentencePiece::learn(sample_lines(corpus), size));
    add(row);
    return Json();
  });
  return std::make_shared<SentencePiece>(std::string(text_in(cache[0])), "the learned vocabulary");
}

/// Why a pair is not fit to train on, if it is not. The sizes include the end of the sentence.
std::optional<std::string> flaw_of(const ParallelTextOptions& options, int64_t source, int64_t target) {
  const auto [shorter, longer] = std::minmax(source, target);
  if (shorter == 1) return "with an empty side";
  if (shorter - 1 < options.min_length) return "below data.min_length";
  if (longer > options.max_length) return "above data.max_length";
  if (static_cast<double>(longer) > options.max_ratio.value_or(HUGE_VAL) * static_cast<double>(shorter))
    return "above data.max_ratio";
  return std::nullopt;
}

/// A row has the two sides' sizes, their tokens, and the target's text.
class Pairs final : public SplitPart {
 public:
  /// Only training drops pairs: a score must cover the whole of its files.
  Pairs(const Corpus& corpus, const SentencePiece& vocabulary, const ParallelTextOptions& options, bool drops)
      : vocabulary_(vocabulary),
        rows_(corpus.files(),
              fmt::format("pairs {} {} {} {} {} {}", corpus.settings(), sha256_of_text(vocabulary.model()), drops,
                          options.min_length, options.max_length, options.max_ratio.value_or(0)),
              [&](const RowCache::Add& add) { return convert(corpus, options, drops, add); }) {
    report(corpus.files().front(), drops);
  }

  int64_t size() const override { return rows_.size(); }
  std::string fingerprint() const override { return rows_.fingerprint(); }
  int64_t length(int64_t index) const override { return std::max(rows_[index][0], rows_[index][1]); }

  Batch load(std::span<const Slot> slots) const override {
    std::vector<TokenPair> pairs;
    for (const Slot& slot : slots) pairs.push_back(at(slot.index));
    return collate(pairs);
  }

  Json preview(int64_t index) const override {
    return {{"source", vocabulary_.decode(at(index).source)}, {"reference", at(index).reference}};
  }

 private:
  TokenPair at(int64_t index) const {
    const std::span<const int32_t> row = rows_[index];
    const auto source = static_cast<size_t>(row[0]);
    const auto target = static_cast<size_t>(row[1]);
    return {row.subspan(2, source), row.subspan(2 + source, target), text_in(row.subspan(2 + source + target))};
  }

  /// Returns how many pairs have each flaw.
  Json convert(const Corpus& corpus, const ParallelTextOptions& options, bool drops, const RowCache::Add& add) const {
    std::map<std::string, int64_t> flaws;
    corpus.read([&](const SentencePair& pair, const fs::path& file) {
      std::vector<int32_t> row(2);
      for (size_t side = 0; const std::string* text : {&pair.source, &pair.target}) {
        const std::vector<int32_t> ids = vocabulary_.encode(*text);
        row[side++] = static_cast<int32_t>(ids.size() + 1);
        row.insert(row.end(), ids.begin(), ids.end());
        row.push_back(vocabulary_.end());
      }
      const auto flaw = flaw_of(options, row[0], row[1]);
      if (flaw) ++flaws[*flaw];
      if (flaw && drops) return;
      if (std::max(row[0], row[1]) > kMaxTokens) {
        throw InputError("{}:{}: a sentence of this pair has more than {} tokens; split it over several lines",
                         file.string(), pair.line, format_count(kMaxTokens));
      }
      append_text(row, trim(pair.target));
      add(row);
    });
    return flaws;
  }

  void report(const fs::path& file, bool drops) const {
    int64_t total = 0;
    std::vector<std::string> kinds;
    for (const auto& [flaw, count] : rows_.facts().items()) {
      total += count.get<int64_t>();
      kinds.push_back(fmt::format("{} {}", format_count(count), flaw));
    }
    if (total == 0) return;
    log::info("{}: {} {} of {} pairs{}: {}", file.string(), drops ? "dropped" : "kept", format_count(total),
              format_count(size() + (drops ? total : 0)), drops ? "" : " that training would drop",
              fmt::join(kinds, ", "));
  }

  SentencePiece vocabulary_;
  RowCache rows_;
};

}  // namespace

void PairFiles::describe(Fields& fields) {
  fields.add("source", source, "A sentence a line: files, folders or patterns; plain or gzip");
  fields.add("target", target, "Their translations, line by line");
  fields.add("tsv", tsv, "Instead of those two: a pair a line, with a tab between");
}

void ParallelTextOptions::describe(Fields& fields) {
  fields.add("train", train, "{source, target}, or a TSV file").required().may_change();
  fields.add("eval", eval, "The same, to evaluate on; by default test").may_change();
  fields.add("test", test, "The same, for stoker eval --split test").may_change();
  fields.add("columns", columns, "The source's and the target's in a TSV file: numbers, or names in its first line");
  fields.add("vocab", vocab, "A SentencePiece .model file; by default that of init.from, or else one is learned")
      .may_change();
  fields.add("vocab_size", vocab_size, "The most pieces to learn, for both languages together")
      .at_least(8)
      .at_most(1e6);
  fields.add("min_length", min_length, "Training drops a pair if a side has fewer tokens").at_least(1);
  fields.add("max_length", max_length, "Or if a side has more, counting its end. A longer line is translated in parts")
      .at_least(4)
      .at_most(kMaxTokens);
  fields.add("max_ratio", max_ratio, "Or if one side is more than this many times as long as the other")
      .or_word("none")
      .at_least(1);
  splits.describe(fields);
}

void ParallelTextOptions::complete() const {
  if (columns.size() != 2) throw OptionError("columns", "must be two, such as [1, 2]; got {}", columns);
}

std::unique_ptr<DataSource> ParallelTextOptions::build(const DataSource::Context& context) const {
  std::map<Split, Corpus> corpora;
  for (size_t i = 0; const std::optional<PairFiles>& files : {std::optional(train), eval, test}) {
    if (files) corpora.try_emplace(static_cast<Split>(i), *files, columns, names_of(Split{})[i]);
    ++i;
  }

  PairSchema schema{.max_length = max_length};
  if (vocab) {
    schema.vocabulary = load_sentence_piece(*vocab);
  } else if (const Json origin = context.origin ? context.origin() : Json(); PairSchema::describes(origin)) {
    schema.vocabulary = PairSchema::from(origin).vocabulary;
  } else {
    schema.vocabulary = learn_vocabulary(corpora.at(Split::kTrain), vocab_size);
  }

  SplitParts parts;
  for (const auto& [split, corpus] : corpora) {
    const auto i = static_cast<size_t>(split);
    parts.at(i) = std::make_shared<Pairs>(corpus, *schema.vocabulary, *this, /*drops=*/split == Split::kTrain);
    if (parts.at(i)->size() == 0) {
      throw OptionError(names_of(split)[i], "must hold pairs within the limits on their length; {} has none",
                        corpus.files().front().string());
    }
  }
  return make_split_source(schema.json(), parts, splits);
}

}  // namespace stoker





#include "stoker/formats/location.h"

namespace stoker {
namespace {

/// Raise it whenever the same files and settings would give other rows.
constexpr int kCacheVersion = 1;
constexpr auto kValuesFile = "values.bin";
constexpr auto kEndsFile = "ends.bin";
constexpr auto kAboutFile = "about.json";

class BufferedFile {
 public:
  explicit BufferedFile(const fs::path& path) : file_(File::create(path)) {}

  template <class T>
  void write(std::span<const T> values) {
    buffer_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    if (buffer_.size() > (1 << 20)) flush();
  }

  /// Returns the checksum.
  std::string finish() {
    flush();
    file_.sync();
    return checksum_.hex();
  }

 private:
  void flush() {
    checksum_.add(buffer_);
    file_.write(buffer_);
    buffer_.clear();
  }

  File file_;
  std::string buffer_;
  Crc32c checksum_;
};

void build(const fs::path& folder, const std::string& key, const RowCache::Fill& fill) {
  Staged staged(folder);
  make_folder(staged.path());
  BufferedFile values(staged.path() / kValuesFile);
  BufferedFile ends(staged.path() / kEndsFile);
  int64_t count = 0;
  int64_t rows = 0;
  const Json facts = fill([&](std::span<const int32_t> row) {
    values.write(row);
    count += std::ssize(row);
    ends.write(std::span<const int64_t>(&count, 1));
    ++rows;
  });
  std::string checksum = values.finish();
  checksum += ends.finish();
  write_file_atomically(
      staged.path() / kAboutFile,
      dump({{"key", key}, {"values", count}, {"rows", rows}, {"checksum", checksum}, {"facts", facts}}));
  staged.publish();
}

bool holds(const fs::path& folder, const std::string& key) {
  if (!fs::exists(folder / kAboutFile)) return false;
  const Json about = parse_json(read_file(folder / kAboutFile, 1'000'000));
  std::error_code absent;
  return about.is_object() && about.value("key", "") == key &&
         about.value("values", Json()) == fs::file_size(folder / kValuesFile, absent) / 4 &&
         about.value("rows", Json()) == fs::file_size(folder / kEndsFile, absent) / 8;
}

/// The folder is named by the files' paths and the key covers their state, so a changed file replaces its old rows.
fs::path provide(const std::vector<fs::path>& files, const std::string& settings, const RowCache::Fill& fill) {
  std::string names = fmt::format("{} {}", kCacheVersion, settings);
  std::string states;
  for (const fs::path& file : files) {
    names += '\0' + file.string();
    states += fmt::format("{} {} ", fs::file_size(file), fs::last_write_time(file).time_since_epoch().count());
  }
  const fs::path home = cache_folder() / "rows" / sha256_of_text(names).substr(0, 24);
  const std::string key = sha256_of_text(states);
  fs::path folder = home / "rows";
  if (holds(folder, key)) return folder;

  // Ranks start together. One of them does the work.
  make_folder(home);
  const File lock = File::append(home / ".lock", 0);
  while (!lock.lock(/*seconds=*/60)) log::info("waiting for another process to read {}", files.front().string());
  if (holds(folder, key)) return folder;
  Staged::recover(home);
  log::info("reading {}{} into {}; this happens once", files.front().string(),
            files.size() == 1 ? "" : fmt::format(" and {} more", files.size() - 1), home.parent_path().string());
  build(folder, key, fill);
  return folder;
}

}  // namespace

RowCache::RowCache(const std::vector<fs::path>& files, const std::string& settings, const Fill& fill)
    : folder_(provide(files, settings, fill)),
      about_(read_json_object(folder_ / kAboutFile)),
      values_(folder_ / kValuesFile),
      ends_(folder_ / kEndsFile) {}

std::span<const int32_t> RowCache::operator[](int64_t row) const {
  const auto ends = ends_.as<size_t>();
  const size_t begin = row == 0 ? 0 : ends[static_cast<size_t>(row) - 1];
  return values_.as<int32_t>().subspan(begin, ends[static_cast<size_t>(row)] - begin);
}

}  // namespace stoker
#include "stoker/data/text/text_schema.h"

#include "stoker/base/error.h"
#include "stoker/formats/text_file.h"

namespace stoker {

Json TextSchema::json() const {
  return {{"kind", "text"},
          {"max_length", max_length},
          {"segments", segments},
          {"classes", classes},
          {"class_counts", class_counts},
          {"lowercase", tokenizer->lowercases()},
          {"vocabulary", tokenizer->vocabulary()}};
}

TextSchema TextSchema::from(const Json& schema) {
  if (schema.value("kind", "") != "text")
    throw OptionError("", "needs text, which the data is not; choose another from `stoker list`");
  return {
      std::make_shared<WordPiece>(schema.at("vocabulary"), schema.at("lowercase").get<bool>(), "the saved vocabulary"),
      schema.at("max_length"), schema.at("segments"), schema.at("classes"), schema.at("class_counts")};
}

std::shared_ptr<const WordPiece> load_tokenizer(const Location& location, std::optional<bool> lowercase) {
  const bool is_file = !location.is_on_hub() && fs::is_regular_file(location.text);
  const std::optional<fs::path> file = is_file ? location.text : location.file("vocab.txt");
  if (!file)
    throw OptionError("vocab", "must be a vocab.txt, or a folder or model that has one; got {}", location.text);
  const Location folder = is_file ? Location{fs::path(location.text).parent_path()} : location;
  if (const auto settings = folder.file("tokenizer_config.json"); settings && !lowercase) {
    if (const Json given = read_json_object(*settings).value("do_lower_case", Json()); given.is_boolean())
      lowercase = given.get<bool>();
  }
  return std::make_shared<WordPiece>(read_text(*file), lowercase, *file);
}

}  // namespace stoker
#include "stoker/data/text/text_source.h"





namespace stoker {

Batch TextSamples::load(std::span<const Slot> slots) const {
  std::vector<TokenSample> samples;
  samples.reserve(slots.size());
  for (const Slot& slot : slots) samples.push_back(get(slot));
  return collate(samples);
}

void TextSetOptions::describe(Fields& fields) {
  fields.add("vocab", vocab, "A WordPiece vocab.txt, or a folder or model that has one; by default that of init.from")
      .may_change();
  fields.add("lowercase", lowercase, "Lowercase text and strip its accents; auto follows the vocabulary")
      .or_word("auto");
  fields.add("train", train, "Files, folders or patterns; plain or gzip").required().may_change();
  fields.add("eval", eval, "The same, to evaluate on; by default test").may_change();
  fields.add("test", test, "The same, for stoker eval --split test").may_change();
  splits.describe(fields);
}

std::shared_ptr<const WordPiece> TextSetOptions::tokenizer(const DataSource::Context& context) const {
  if (vocab) return load_tokenizer(*vocab, lowercase);
  const Json origin = context.origin ? context.origin() : Json();
  if (!origin.contains("lowercase"))
    throw OptionError("vocab", "is missing; give a vocab.txt or hf://google-bert/bert-base-uncased, or set init.from");
  return std::make_shared<WordPiece>(origin["vocabulary"], lowercase.value_or(origin["lowercase"].get<bool>()),
                                     "the vocabulary of init.from");
}

std::unique_ptr<DataSource> TextSetOptions::make_source(const TextSchema& schema, const Reader& read) const {
  if (train.empty()) throw OptionError("train", "must name at least one file");
  SplitParts parts;
  for (size_t i = 0; const std::vector<fs::path>* places : {&train, &eval, &test}) {
    const std::string key = names_of(Split{})[i];
    if (!places->empty()) parts.at(i) = read(find_files(*places, key));
    if (parts.at(i) && parts.at(i)->size() == 0)
      throw OptionError(key, "must hold samples; {} has none", places->front().string());
    ++i;
  }
  return make_split_source(schema.json(), parts, splits);
}

std::string fingerprint_of(const WordPiece& tokenizer) {
  return sha256_of_text(tokenizer.vocabulary()) + (tokenizer.lowercases() ? " uncased" : " cased");
}

}  // namespace stoker

#include <cmath>






#include "stoker/formats/table_file.h"

namespace stoker {
namespace {

constexpr size_t kMostClasses = 100'000;

/// One spelling for what spreadsheets and data frames write in several: 1.0 and 1, TRUE and true.
std::string usual_spelling(std::string_view cell) {
  std::string label(trim(cell));
  if (const std::string lower = lowercase(label); lower == "true" || lower == "false") return lower;
  const size_t point = label.find_first_not_of("-0123456789");
  if (point > 0 && point < label.size() && (label[point] == '.' || label[point] == ',') &&
      label.find_first_not_of('0', point + 1) == std::string::npos)
    label.erase(point);
  return label;
}

/// Its rows have the texts, and then the label.
class Table final : public TextSamples {
 public:
  /// The first table to be read settles the schema's classes.
  Table(const std::vector<fs::path>& files, std::vector<std::string> columns, const std::string& label,
        TextSchema& schema) {
    columns.push_back(label);
    std::vector<const fs::path*> origins;
    for (const fs::path& file : files) {
      for (TableRow& row : read_table(file, columns)) {
        row.cells.back() = usual_spelling(row.cells.back());
        if (row.cells.back().empty())
          throw InputError("{}:{}: {} is empty; fill it in, or remove the row", file.string(), row.line, label);
        rows_.push_back(std::move(row));
      }
      origins.resize(rows_.size(), &file);
    }
    const bool is_first = schema.classes.empty();
    if (is_first && !rows_.empty()) schema.classes = classes(label);
    schema.class_counts.resize(schema.classes.size());

    std::map<std::string, int64_t> numbers;
    for (const std::string& name : schema.classes) numbers.emplace(name, numbers.size());
    for (size_t i = 0; i < rows_.size(); ++i) {
      const std::string& name = rows_[i].cells.back();
      if (!numbers.contains(name)) {
        throw InputError("{}:{}: the label {} is not in the training data; {}", origins[i]->string(), rows_[i].line,
                         name, suggest(name, schema.classes));
      }
      add_sample(rows_[i], numbers[name], schema);
      if (is_first) ++schema.class_counts[static_cast<size_t>(numbers[name])];
    }
    if (const auto cut = std::ranges::count(samples_, true, &TokenSample::is_cut); cut > 0)
      log::warn("{} of the {} rows of {} are cut to data.max_length, {} tokens", cut, rows_.size(),
                files.front().string(), schema.max_length);
  }

  int64_t size() const override { return std::ssize(samples_); }
  TokenSample get(const Slot& slot) const override { return samples_[static_cast<size_t>(slot.index)]; }
  std::string fingerprint() const override { return checksum_.hex(); }

  Json preview(int64_t index) const override {
    const std::vector<std::string>& cells = rows_[static_cast<size_t>(index)].cells;
    return {{"text", fmt::format("{:.400}", fmt::format("{}", fmt::join(cells.begin(), cells.end() - 1, " | ")))}};
  }

 private:
  /// Numbers by value, and then other names by their bytes.
  std::vector<std::string> classes(const std::string& column) const {
    std::map<std::string, int64_t> seen;
    for (const TableRow& row : rows_) ++seen[row.cells.back()];
    if (seen.size() < 2 || seen.size() > kMostClasses)
      throw OptionError("label", "must be a column with 2 to {} different values; {} has {}", kMostClasses, column,
                        seen.size());
    std::vector<std::string> names;
    std::vector<std::string> lone;
    for (const auto& [name, count] : seen) {
      names.push_back(name);
      if (count == 1 && lone.size() < 5) lone.push_back(name);
    }
    if (!lone.empty()) log::warn("some labels have just one row; is each a class? {}", fmt::join(lone, ", "));
    std::ranges::stable_sort(names, {}, [](const std::string& name) { return parse_number(name).value_or(HUGE_VAL); });
    return names;
  }

  void add_sample(const TableRow& row, int64_t label, const TextSchema& schema) {
    std::vector<std::vector<int32_t>> texts;
    for (const std::string& text : std::span(row.cells).first(row.cells.size() - 1))
      texts.push_back(schema.tokenizer->encode(text));
    TokenSample& sample = samples_.emplace_back(TokenSample::of(texts, *schema.tokenizer, schema.max_length));
    sample.label = label;
    checksum_.add({reinterpret_cast<const char*>(sample.ids.data()), sizeof(int32_t) * sample.ids.size()})
        .add(row.cells.back());
  }

  std::vector<TableRow> rows_;
  std::vector<TokenSample> samples_;
  Crc32c checksum_;
};

}  // namespace

void TextTableOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("text", text, "The column with the text, or two for pairs");
  fields.add("label", label, "The column with the class");
  fields.add("max_length", max_length, "Longer samples are cut to this many tokens").at_least(8).at_most(kMaxTokens);
}

std::unique_ptr<DataSource> TextTableOptions::build(const DataSource::Context& context) const {
  if (text.empty() || text.size() > 2) throw OptionError("text", "must name one column or two; got {}", text.size());
  TextSchema schema{tokenizer(context), max_length, std::ssize(text)};
  return make_source(
      schema, [&](const std::vector<fs::path>& files) { return std::make_shared<Table>(files, text, label, schema); });
}

}  // namespace stoker
#include "stoker/data/text/token_batch.h"


#include <bit>

namespace stoker {

int64_t filler_rows(int64_t count, int64_t steps) {
  const int64_t granule =
      std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))) / steps);
  return (granule - count % granule) % granule;
}

TokenSample TokenSample::of(const std::vector<std::vector<int32_t>>& texts, const WordPiece& tokenizer,
                            int64_t max_length) {
  std::array<size_t, 2> sizes{texts.front().size(), texts.size() > 1 ? texts.back().size() : 0};
  const size_t room = static_cast<size_t>(max_length) - 1 - texts.size();
  TokenSample sample{.ids = {tokenizer.special().start}, .is_cut = sizes[0] + sizes[1] > room};
  if (sample.is_cut) {
    const size_t shorter = sizes[0] > sizes[1] ? 1 : 0;
    sizes.at(shorter) = std::min(sizes.at(shorter), room / 2);
    sizes.at(1 - shorter) = room - sizes.at(shorter);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    std::copy_n(texts[i].begin(), sizes.at(i), std::back_inserter(sample.ids));
    sample.ids.push_back(tokenizer.special().separator);
    sample.segments.resize(sample.ids.size(), static_cast<int32_t>(i));
  }
  return sample;
}

Batch collate(std::span<const TokenSample> samples) {
  const int64_t count = std::ssize(samples);
  int64_t length = 0;
  int64_t slots = 0;
  for (const TokenSample& sample : samples) {
    length = std::max(length, std::ssize(sample.ids));
    slots = std::max(slots, std::ssize(sample.masked));
  }
  const at::Tensor tokens = at::zeros({2, count, length}, at::kLong);
  const at::Tensor facts = at::zeros({2, count}, at::kLong);
  const at::Tensor masked = at::zeros({2, count, slots}, at::kLong);
  const at::Tensor weights = at::zeros({count, slots}, at::kFloat);
  for (int64_t i = 0; const TokenSample& sample : samples) {
    std::ranges::copy(sample.ids, tokens.data_ptr<int64_t>() + i * length);
    std::ranges::copy(sample.segments, tokens.data_ptr<int64_t>() + (count + i) * length);
    facts.data_ptr<int64_t>()[i] = std::ssize(sample.ids);
    facts.data_ptr<int64_t>()[count + i] = sample.label;
    for (int64_t slot = i * slots; const auto& [position, id, weight] : sample.masked) {
      masked.data_ptr<int64_t>()[slot] = position;
      masked.data_ptr<int64_t>()[count * slots + slot] = id;
      weights.data_ptr<float>()[slot++] = weight;
    }
    ++i;
  }
  return {{{"ids", tokens[0]},
           {"segments", tokens[1]},
           {"lengths", facts[0]},
           {"labels", facts[1]},
           {"masked_positions", masked[0]},
           {"masked_ids", masked[1]},
           {"masked_weights", weights}}};
}

PackedTokens PackedTokens::from(const Batch& batch) {
  const at::Tensor& lengths = batch.on_host("lengths");
  const at::Tensor places = at::arange(batch.on_host("ids").size(1), at::kLong);
  const at::Tensor is_token = places < lengths.unsqueeze(1);
  const at::Tensor offsets = at::cat({at::zeros({1}, at::kLong), lengths.cumsum(0)});
  const at::Tensor starts = offsets.slice(0, 0, -1);
  const at::Tensor masked =
      (batch.on_host("masked_positions") + starts.unsqueeze(1)).masked_select(batch.on_host("masked_weights") > 0);
  const auto tokens = offsets[-1].item<int64_t>();
  const int64_t filler = filler_rows(tokens);
  const auto packed = [&](const at::Tensor& padded) {
    return at::constant_pad_nd(padded.masked_select(is_token), {0, filler});
  };
  return {packed(batch.on_host("ids")),
          packed(batch.on_host("segments")),
          packed(places),
          at::constant_pad_nd(offsets, {0, filler > 0 ? 1 : 0}, tokens + filler),
          starts,
          at::cat({starts, at::constant_pad_nd(masked, {0, filler_rows(masked.numel(), 16)})})};
}

}  // namespace stoker
#include "stoker/engine/block_shards.h"

#include "stoker/base/trace.h"

namespace stoker {
namespace {

/// Its contents are lost, and the views of it stay.
void resize_storage(const at::Tensor& tensor, size_t bytes) {
  const c10::Storage& storage = tensor.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
  storage.set_nbytes(bytes);
}

}  // namespace

BlockShards::BlockShards(const Model& model, const ParameterStore& parameters, Wire wire)
    : parameters_(parameters), wire_(wire), buckets_(model.blocks().size()) {
  if (!parameters.shards_values()) return;
  for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] = parameters.buckets_of(model.blocks()[i].uses());
  for (const ParameterStore::Bucket& bucket : parameters.buckets()) {
    Loan& loan = loans_.emplace_back(parameters.values().new_empty({bucket.range.size()}));
    resize_storage(loan.whole, 0);
    for (const ParameterStore::Entry& entry : bucket.entries) loan.placeholders.push_back(entry.tensor.variable_data());
  }
}

void BlockShards::with_weights(Visit visit, const std::function<void()>& work) {
  if (!std::exchange(requested_, visit.next)) request(visit.block);
  if (visit.next) request(*visit.next);
  for (const size_t index : buckets_of(visit.block)) {
    const trace::Span span("gather weights");
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    loans_[index].gathering->wait();
    for (const ParameterStore::Entry& entry : bucket.entries)
      entry.tensor.set_data(entry.view(loans_[index].whole, bucket.range.begin));
  }
  work();
  release(visit.block);
}

void BlockShards::with_gradients(Visit visit, const std::function<void()>& work) {
  std::vector<Reduction> own;
  with_weights(visit, [&] {
    for (const size_t index : buckets_of(visit.block)) {
      const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
      own.push_back({&bucket, parameters_.values().new_zeros({bucket.range.size()})});
      for (const ParameterStore::Entry& entry : bucket.entries)
        entry.tensor.mutable_grad() = entry.view(own.back().gradients, bucket.range.begin);
    }
    work();
  });
  finish();
  for (Reduction& reduction : own) {
    for (const ParameterStore::Entry& entry : reduction.bucket->entries) entry.tensor.mutable_grad().reset();
    reduction.work = parameters_.mesh().data.reduce_scatter(reduction.gradients, wire_);
  }
  reductions_ = std::move(own);
}

void BlockShards::finish() {
  for (const auto& [bucket, gradients, work] : std::exchange(reductions_, {})) {
    work->wait();
    parameters_.owned_gradients(*bucket).add_(bucket->owned_part(gradients));
  }
}

Tensors BlockShards::outlasting(int64_t block, Tensors outputs) const {
  for (const size_t index : buckets_of(block)) {
    for (at::Tensor& output : outputs) {
      if (output.defined() && output.is_alias_of(loans_[index].whole)) output = output.clone();
    }
  }
  return outputs;
}

void BlockShards::request(int64_t block) {
  for (const size_t index : buckets_of(block)) {
    Loan& loan = loans_[index];
    if (loan.borrowers++ > 0) continue;
    const ParameterStore::Bucket& bucket = parameters_.buckets()[index];
    resize_storage(loan.whole, loan.whole.nbytes());
    bucket.owned_part(loan.whole).copy_(parameters_.owned_values(bucket));
    loan.gathering = parameters_.mesh().data.all_gather(loan.whole);
  }
}

void BlockShards::release(int64_t block) {
  for (const size_t index : buckets_of(block)) {
    Loan& loan = loans_[index];
    if (--loan.borrowers > 0) continue;
    for (size_t i = 0; const ParameterStore::Entry& entry : parameters_.buckets()[index].entries)
      entry.tensor.set_data(loan.placeholders[i++]);
    loan.gathering.reset();
    resize_storage(loan.whole, 0);
  }
}

}  // namespace stoker
#include "stoker/engine/engine.h"




#include "stoker/engine/executor.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/engine/running_statistics.h"
#include "stoker/engine/weight_average.h"
#include "stoker/kernels/updates.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// Calls `function`, and puts `section` before the key of an `OptionError`.
template <class Function>
auto within(const std::string& section, const Function& function) {
  try {
    return function();
  } catch (const OptionError& error) {
    throw OptionError(join_keys(section, error.key()), "{}", error.problem());
  }
}

/// Readies the process, and says how tensors are to be made.
at::TensorOptions prepare_runtime(const EngineOptions& options, const Mesh& mesh) {
  const Group::Place on_host = mesh.world.host().place;
  const at::Device device =
      within("train", [&] { return options.device.resolve(on_host.rank, on_host.size, gpu_count()); });
  for (const Json& other : mesh.world.gather(device.is_cpu())) {
    if (other != device.is_cpu())
      throw OptionError("train.device", "gives some ranks a GPU and others none; set it to cpu or cuda");
  }
  install_caching_allocator();
  kernels::follow_instruction_limit();
  // Beside a GPU, the cores are better spent on loading.
  use_threads(options.threads.value_or(device.is_cpu() ? available_cores() : 1));
  use_device(device);
  for (const Group& group : {mesh.data, mesh.tensor, mesh.pipeline}) group.connect(device);
  return at::device(device).dtype(options.full_type());
}

/// Gives every rank the leader's values of the tensors that came with their own, which may differ between processes.
void agree_on_given_values(const Model& model, const Group& group) {
  if (group.size() == 1) return;
  NamedTensors given = model.buffers();
  for (const nn::Parameter& parameter : model.parameters()) {
    if (!parameter.initializer) given.emplace_back(parameter.name, parameter.tensor.detach());
  }
  for (const auto& [name, tensor] : given) {
    const at::Tensor dense = tensor.cpu().contiguous();
    group.broadcast(dense.view(-1))->wait();
    tensor.copy_(dense);
  }
}

/// Returns those of this rank's blocks.
NamedTensors settle_buffers(const Model& model, const Stages& stages, const Mesh& mesh,
                            const at::TensorOptions& options) {
  agree_on_given_values(model, mesh.world);
  NamedTensors buffers;
  for (const int64_t block : stages.blocks_of_rank(mesh.pipeline.rank()))
    std::ranges::copy(model.blocks()[static_cast<size_t>(block)].buffers(), std::back_inserter(buffers));
  for (const auto& [name, buffer] : buffers) buffer.set_data(move_to(buffer, options).contiguous());
  return buffers;
}

/// An average of equal statistics would round them.
NamedTensors without_frozen(NamedTensors buffers, const Model& model) {
  std::erase_if(buffers, [&](const auto& named) { return model.is_frozen_statistic(named.second); });
  return buffers;
}

}  // namespace

Layout Layout::over(const Group& ranks, const ParallelOptions& parallel) {
  return {Mesh(ranks, within("parallel", [&] { return parallel.shape_of(ranks); })), parallel};
}

Engine::Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               uint64_t seed, const Layout& layout)
    : model_(model),
      task_(task),
      options_(options),
      seed_(seed),
      mesh_(layout.mesh),
      stages_(within("parallel", [&] { return std::make_unique<Stages>(model, layout.parallel, layout.block_costs); })),
      tensor_options_(prepare_runtime(options, mesh_)),
      budget_(std::make_unique<MemoryBudget>(options, device(), group().host().place.size)),
      buffers_(settle_buffers(model, *stages_, mesh_, tensor_options_)),
      parameters_(within("parallel",
                         [&] {
                           return ParameterStore(model.parameters(), seed, tensor_options_,
                                                 shard(model, *stages_, mesh_, layout.parallel));
                         })),
      optimizer_(optimizer.build({parameters_})),
      executor_(std::make_unique<Executor>(model, task, *stages_, parameters_, options, layout.parallel)),
      post_(std::make_unique<Post>(group())),
      statistics_(std::make_unique<RunningStatistics>(without_frozen(buffers_, model))),
      loss_scale_(options.scaling()),
      micro_batch_size_(options.micro_batch_size.samples) {
  if (options.ema) average_ = std::make_unique<WeightAverage>(parameters_, buffers_, *options.ema);
}

Engine::~Engine() = default;

Tally Engine::train(const Batch& batch, int64_t step, double lr) {
  model_.set_training(true);
  Tally blank{batch.size(), task_.denominators(batch)};
  const Totals whole = count_over_ranks(blank);
  Tally tally = accumulate_within_budget(batch, step, whole, blank);

  const auto averaging =
      statistics_->average(mesh_.data, static_cast<double>(batch.size()) / static_cast<double>(whole.samples));
  update(lr, tally.times);
  trace::timed("communication", tally.times.communication, [&] {
    if (!has_skipped_) share_updated_values();
    averaging->wait();
  });
  if (average_ && !has_skipped_) trace::timed("optimizer", tally.times.optimizer, [&] { average_->take_in(updates_); });
  return as_reported(std::move(tally));
}

Totals Engine::total(const Tally& tally) const {
  Totals sum;
  for (const Json& theirs : group().gather(tally.read())) sum += theirs;
  return sum;
}

void Engine::note_new_weights() { executor_->passes().note_new_weights(); }

int64_t Engine::take_bucket_bytes() { return executor_->reducer().take_peak_bytes(); }

std::optional<double> Engine::gradient_norm() {
  return has_skipped_ ? std::nullopt : std::optional(measure_gradient().item<double>());
}

Totals Engine::count_over_ranks(Tally& own) const {
  const trace::Span span("communication", own.times.communication);
  Totals whole;
  for (const Json& counts : mesh_.data.gather(own.read())) whole += counts;
  return whole;
}

/// Leaves the whole batch's gradient, times the loss scale, in the store.
Tally Engine::accumulate(const Batch& batch, int64_t step, const Totals& whole, Tally tally) {
  trace::timed("optimizer", tally.times.optimizer, [&] { parameters_.gradients().zero_(); });
  executor_->passes().set_tap(optimizer_->begin_step({updates_ + 1, whole.samples, loss_scale_.value()}));
  executor_->train({batch.to(tensor_options_), partition().rounds(whole.samples), whole.denominators,
                    loss_scale_.value(), Random(seed_).fork("forward").fork(step)},
                   tally);
  return tally;
}

void Engine::update(double lr, Times& times) {
  const trace::Span span("optimizer", times.optimizer);
  const Scoped policy(executor_->passes().policy());
  gradient_norm_.reset();
  if (loss_scale_.is_on()) parameters_.gradients().div_(loss_scale_.value());
  // The norm is that of the reduced gradient, so an overflow on one rank shows on all.
  has_skipped_ = loss_scale_.skips_overflow() && !std::isfinite(measure_gradient().item<double>());
  loss_scale_.observe(has_skipped_);
  if (has_skipped_) return;
  if (options_.clip_norm)
    parameters_.gradients().mul_((*options_.clip_norm / (measure_gradient() + 1e-6)).clamp_max(1));
  optimizer_->update(lr, ++updates_);
}

const at::Tensor& Engine::measure_gradient() {
  if (gradient_norm_.defined()) return gradient_norm_;
  const Scoped policy(executor_->passes().policy());
  const at::Tensor squares = at::zeros({1}, tensor_options_.dtype(at::kDouble));
  for (const at::Tensor& part : parameters_.distinct_gradients()) squares.add_(kernels::sum_of_squares(part));
  if (parameters_.shards_updates()) mesh_.data.all_reduce(squares)->wait();
  mesh_.tensor.all_reduce(squares)->wait();
  mesh_.pipeline.all_reduce(squares)->wait();
  return gradient_norm_ = squares.sqrt().squeeze();
}

/// Under ZeRO 1 and 2, each rank has changed only what it owns of the weights that all keep.
void Engine::share_updated_values() {
  note_new_weights();
  if (!parameters_.shards_updates() || parameters_.shards_values()) return;
  std::vector<std::unique_ptr<Work>> gathers;
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    gathers.push_back(mesh_.data.all_gather(slice(parameters_.values(), bucket.range)));
  for (const auto& gather : gathers) gather->wait();
}

Tally Engine::as_reported(Tally tally) const {
  const bool reports = mesh_.tensor.is_leader() && mesh_.pipeline.rank() + 1 == mesh_.pipeline.size();
  return reports ? std::move(tally) : Tally{.times = tally.times};
}

}  // namespace stoker
#include "stoker/engine/engine_options.h"





namespace stoker {
namespace {

int64_t read_count(const Source& source, std::string_view expected) {
  const double number = parse_number(source.value.text).value_or(0.5);
  if (number != std::floor(number) || std::abs(number) > 1e15) detail::fail_expected(source, expected);
  return static_cast<int64_t>(number);
}

}  // namespace

void Codec<MicroBatchSize>::read(const Source& source, const Registry& /*registry*/, MicroBatchSize& target) {
  target = {.is_auto = lowercase(source.value.text) == "auto"};
  if (!target.is_auto) target.samples = read_count(source, expected());
}

Value Codec<MicroBatchSize>::write(const MicroBatchSize& size, Selection selection) {
  return size.is_auto ? Value::scalar("auto") : Codec<std::optional<int64_t>>::write(size.samples, selection);
}

void Codec<Recomputation>::read(const Source& source, const Registry& /*registry*/, Recomputation& target) {
  const std::string word = lowercase(source.value.text);
  if (word == "all" || word == "true" || word == "on") {
    target.every = 1;
  } else if (word == "off" || word == "false" || word == "none") {
    target.every = 0;
  } else {
    target.every = read_count(source, expected());
  }
}

Value Codec<Recomputation>::write(const Recomputation& recomputation, Selection /*selection*/) {
  if (recomputation.every == 0) return Value::scalar("off");
  return Value::scalar(recomputation.every == 1 ? "all" : std::to_string(recomputation.every));
}

void EngineOptions::describe(Fields& fields) {
  fields
      .add("micro_batch_size", micro_batch_size,
           "Samples in one forward pass on one rank; by default its whole share, and with auto the most that fit")
      .at_least(1)
      .may_change();
  fields.add("clip_norm", clip_norm, "Scale the gradient down to at most this L2 norm").or_word("none").above(0);
  fields.add("ema", ema, "Evaluate and save a moving average of the weights, which keeps this share at each update")
      .or_word("none")
      .above(0)
      .below(1);
  fields.add("precision", precision, "bf16 and fp16 keep fp32 master weights; fp64 is for checking results");
  fields.add("fp32_norms", fp32_norms, "Under bf16 or fp16, keep the norms' gains and biases in fp32");
  fields.add("loss_scale", loss_scale, "auto is dynamic for fp16, and none otherwise").or_word("auto");
  fields.add("recompute", recompute, "Run blocks again in the backward pass, instead of keeping their activations")
      .at_least(0)
      .may_change();
  fields.add("memory_limit", memory_limit, "For tensors, on each rank; auto is what the device or container has")
      .or_word("auto")
      .may_change();
  fields.add("kernels", kernels, "Stoker's CPU kernels, or LibTorch's own").may_change();
  fields.add("winograd", winograd, "Faster 3×3 convolutions on a CPU, with a few times the rounding error")
      .may_change();
  fields.add("device", device, "auto takes a GPU for each rank if there is any").may_change();
  fields.add("threads", threads, "For computing, on each rank; auto divides the cores among a host's ranks")
      .or_word("auto")
      .at_least(1)
      .at_most(1024)
      .may_change();
}

std::optional<at::ScalarType> EngineOptions::half_type() const {
  if (precision == Precision::kBf16) return at::kBFloat16;
  return precision == Precision::kFp16 ? std::optional(at::kHalf) : std::nullopt;
}

LossScaleOptions EngineOptions::scaling() const {
  return loss_scale.value_or(LossScaleOptions{precision == Precision::kFp16 ? Scaling::kDynamic : Scaling::kNone});
}

}  // namespace stoker
// How the engine keeps within its memory: the probe before the first step, and a shortage in a later one.






#include "stoker/nn/second_pass.h"

namespace stoker {
namespace {

nn::Backup back_up_buffers(const Model& model) {
  Tensors buffers;
  for (const auto& [name, buffer] : model.buffers()) buffers.push_back(buffer);
  return nn::Backup(buffers);
}

}  // namespace

void Engine::probe(const Batch& batch, int64_t reserve) {
  const nn::Backup buffers = back_up_buffers(model_);
  model_.set_training(true);
  std::string shortage;
  const int64_t own = largest_that_fits(batch.size(), [&](int64_t size) {
    const auto excess = budget_->excess_in([&] {
      const at::Tensor reserved =
          at::empty({reserve + most_bytes_in_flight(parameters_)}, tensor_options_.dtype(at::kByte));
      Passes& passes = executor_->passes();
      const Batch part = batch.to(tensor_options_).slice(0, size);
      const Scores scores = passes.score(passes.forward(stages_->blocks(0), task_.inputs(part)), part);
      passes.backward(scores.losses, loss_gradients(scores, task_.denominators(batch)));
    });
    shortage = excess.value_or(shortage);
    return !excess;
  });
  buffers.restore();
  if (own == 0) {
    throw OptionError("micro_batch_size", "is auto, but memory runs out on even one sample within {}: {}. {}",
                      budget_->str(), shortage, budget_->remedies(1));
  }
  micro_batch_size_ = std::ranges::min(group().gather(own)).get<int64_t>();
}

std::string Engine::describe_micro_batches() const {
  const int64_t size = micro_batch_size_.value_or(0);
  return fmt::format(
      "micro-batches of {} sample{}{}", size, size == 1 ? "" : "s",
      statistics_->empty() ? "" : "; batch norm sees one at a time, so its statistics change with their size");
}

Tally Engine::accumulate_within_budget(const Batch& batch, int64_t step, const Totals& whole, const Tally& blank) {
  const bool can_retry = options_.micro_batch_size.is_auto && group().size() == 1;
  const nn::Backup buffers = can_retry ? back_up_buffers(model_) : nn::Backup({});
  while (true) {
    Tally tally;
    const auto shortage = budget_->shortage_in([&] { tally = accumulate(batch, step, whole, blank); });
    if (!shortage) return tally;

    const int64_t size = std::min(batch.size(), micro_batch_size_.value_or(batch.size()));
    const std::string what = fmt::format("out of memory at step {} within {}: {}", step + 1, budget_->str(), *shortage);
    if (!options_.micro_batch_size.is_auto || size <= 1) throw OutOfMemory("{}. {}", what, budget_->remedies(size));
    if (!can_retry) throw PassingShortage("{}. The run will continue with smaller micro-batches", what);
    micro_batch_size_ = size / 2;
    log::warn("{}. Repeating it in {}", what, describe_micro_batches());
    buffers.restore();
  }
}

Tally Engine::evaluate(const Batch& batch) {
  const at::NoGradGuard no_gradients;
  model_.set_training(false);
  Tally tally{batch.size(), task_.denominators(batch)};
  const Batch on_device = batch.to(tensor_options_);
  for (int64_t done = 0; done < batch.size();) {
    const trace::Span span("forward", tally.times.forward);
    const int64_t size = std::min(batch.size() - done, most_evaluated_at_once_);
    const auto shortage = budget_->shortage_in([&] {
      for (const Scores& scores : executor_->evaluate(on_device.slice(done, done + size))) tally.add(scores);
      done += size;
    });
    if (!shortage) continue;
    if (size == 1 || splits_model()) {  // The other ranks are in the middle of it.
      throw OutOfMemory("out of memory in an evaluation within {}: {}. {}", budget_->str(), *shortage,
                        size == 1 ? budget_->remedies(1) : fmt::format("Try a train.eval_batch_size below {}", size));
    }
    most_evaluated_at_once_ = size / 2;
  }
  trace::timed("communication", tally.times.communication, [&] { executor_->finish_evaluating(); });
  return as_reported(std::move(tally));
}

}  // namespace stoker
// What of the engine goes into a checkpoint, and the exchange of the weights with their average.
#include <set>

#include "stoker/base/scoped.h"

#include "stoker/engine/placement.h"
#include "stoker/engine/scattered.h"



namespace stoker {
namespace {

/// Adds what a flat buffer has of a parameter. It is laid out by `Bucket::local` if `is_local`, and else by `range`.
void add_piece(std::vector<Piece>& pieces, const std::string& name, const ParameterStore::Entry& entry,
               const ParameterStore::Bucket& bucket, const at::Tensor& buffer, bool is_local) {
  const Range elements = Range{0, entry.tensor.numel()}.shifted(entry.range.begin);
  const Range held = is_local ? elements.overlap(bucket.owned) : elements;
  if (held.empty()) return;
  pieces.push_back({name, slice(buffer, held.shifted(is_local ? bucket.local.begin - bucket.owned.begin : 0)),
                    entry.whole_shape, entry.slice, held.begin - elements.begin, entry.is_channels_last()});
}

}  // namespace

void Engine::with_final_weights(const std::function<void()>& work) {
  swap_with_average();
  work();
  swap_with_average();
}

void Engine::swap_with_average() {
  if (!average_ || updates_ == 0) return;
  const Scoped accounting(Accounting{.counts = false});
  average_->swap();
  share_updated_values();
}

Scattered Engine::weights() {
  std::set<const void*> held;
  for (const int64_t block : stages_->blocks_of_rank(mesh_.pipeline.rank())) {
    for (const at::Tensor& tensor : model_.blocks()[static_cast<size_t>(block)].uses())
      held.insert(tensor.unsafeGetTensorImpl());
  }
  std::vector<Piece> pieces;
  for (const auto& [name, buffer] : buffers_) pieces.push_back(Piece::whole(name, buffer));
  for (const nn::Parameter& parameter : model_.parameters()) {
    if (const ParameterStore::Entry* entry = parameters_.find(parameter.tensor)) {
      add_piece(pieces, parameter.name, *entry, parameters_.buckets()[entry->bucket], parameters_.values(),
                parameters_.shards_values());
    } else if (held.contains(parameter.tensor.unsafeGetTensorImpl())) {  // It is frozen.
      pieces.push_back({parameter.name, parameter.tensor.as_strided({parameter.tensor.numel()}, {1}),
                        parameter.whole_shape, parameter.slice, 0, parameter.is_channels_last()});
    }
  }
  return {pieces, mesh_.world, *post_};
}

Scattered Engine::state() {
  NamedTensors by_element = optimizer_->state();
  NamedTensors wholes = optimizer_->whole_state();
  if (average_) {
    by_element.emplace_back(WeightAverage::kState, average_->values());
    std::ranges::copy(average_->buffers(), std::back_inserter(wholes));
  }
  std::vector<Piece> pieces;
  for (const auto& [name, tensor] : wholes) pieces.push_back(Piece::whole(name, tensor));
  for (const auto& [kind, buffer] : by_element) {
    for (const ParameterStore::Entry& entry : parameters_.entries())
      add_piece(pieces, entry.name + "." + kind, entry, parameters_.buckets()[entry.bucket], buffer, /*is_local=*/true);
  }
  return {pieces, mesh_.world, *post_};
}

void Engine::load_weights(const TensorFeed& feed) {
  weights().fill(feed);
  note_new_weights();
}

void Engine::resume(int64_t updates) {
  updates_ = updates;
  swap_with_average();
}

}  // namespace stoker





#include "stoker/nn/round.h"


namespace stoker {
namespace {

/// Where a round's samples lie in the rank's share.
Range place_in_share(const std::vector<Partition::Round>& rounds, int64_t number) {
  // All rounds but the last are alike.
  return Range{0, rounds[static_cast<size_t>(number)].own.size()}.shifted(number * rounds.front().own.size());
}

Tensors gradients_of(const Tensors& leaves) {
  Tensors gradients;
  for (const at::Tensor& leaf : leaves) gradients.push_back(leaf.defined() ? leaf.grad() : at::Tensor());
  return gradients;
}

std::optional<int64_t> if_among(int64_t block, Range blocks) {
  return blocks.contains(block) ? std::optional(block) : std::nullopt;
}

}  // namespace

Executor::Executor(const Model& model, const Task& task, const Stages& stages, const ParameterStore& parameters,
                   const EngineOptions& options, const ParallelOptions& parallel)
    : model_(model),
      task_(task),
      stages_(stages),
      parameters_(parameters),
      schedule_(parallel.schedule),
      model_joins_ranks_(std::ranges::any_of(model.blocks(),
                                             [](const Model::Block& block) { return nn::joins_ranks(*block.module); })),
      passes_(model, task, options, parameters),
      shards_(model, parameters, parallel.wire),
      reducer_(parameters, parallel),
      post_(mesh().pipeline, parameters.values().device()) {
  for (const ParameterStore::Bucket& bucket : parameters.buckets())
    bucket.holders().connect(parameters.values().device());
}

void Executor::train(const Step& step, Tally& tally) {
  const Group& ranks = mesh().pipeline;
  const std::vector<Action> actions =
      timetable(schedule_, {ranks.rank(), ranks.size()}, stages_.count() / ranks.size(), std::ssize(step.rounds));
  std::map<std::pair<int64_t, int64_t>, Trail> trails;
  for (const Action& action : actions) {
    const std::pair key(action.stage, action.round);
    if (action.is_forward) {
      trails[key] = forward(step, action, tally);
      continue;
    }
    reducer_.begin(/*is_last_pass=*/&action == &actions.back());
    backward(step, action, std::move(trails.extract(key).mapped()), tally.times);
    const trace::Span span("communication", tally.times.communication);
    reducer_.finish();
    shards_.finish();
  }
  const trace::Span span("communication", tally.times.communication);
  post_.flush();
  add_up_ties();
}

Executor::Trail Executor::forward(const Step& step, const Action& action, Tally& tally) {
  const auto& [all, own] = step.rounds[static_cast<size_t>(action.round)];
  const Range place = place_in_share(step.rounds, action.round);
  const Batch part = step.batch.slice(place.begin, place.end);
  const bool works = takes_part(step, action);
  Tensors values;
  if (works && action.stage > 0) {
    values = trace::timed("communication", tally.times.communication,
                          [&] { return post_.receive(link(action.stage - 1, action.stage, /*is_sender=*/false)); });
  }

  const trace::Span span("forward", tally.times.forward);
  const Scoped round(nn::Round{{mesh().data, all.size()}, step.random, own.begin});
  // For stock modules that draw from LibTorch's generator, which no checkpoint holds.
  at::manual_seed(step.random.bits(own.begin) + static_cast<uint64_t>(action.stage));
  const Range blocks = stages_.blocks(action.stage);
  const int64_t leg_size = parameters_.shards_values() ? 1 : blocks.size();
  Trail trail;
  for (int64_t first = blocks.begin; first < blocks.end; first += leg_size) {
    Leg& leg = trail.legs.emplace_back(Range{first, first + leg_size}, nn::as_leaves(std::move(values)));
    shards_.with_weights({first, if_among(leg.blocks.end, blocks)}, [&] {
      if (!works) return;
      leg.outputs = passes_.forward(leg.blocks, first == 0 ? task_.inputs(part) : leg.inputs);
      if (leg.blocks.end < std::ssize(model_.blocks())) {
        leg.outputs = shards_.outlasting(first, std::move(leg.outputs));
        return;
      }
      const Scores scores = passes_.score(leg.outputs, part);
      tally.add(scores);
      leg.outputs = scores.losses;
      trail.gradients = loss_gradients(scores, step.denominators, step.loss_scale);
    });
    values = leg.outputs;
  }
  if (works && action.stage + 1 < stages_.count())
    post_.send(values, link(action.stage, action.stage + 1, /*is_sender=*/true));
  return trail;
}

void Executor::backward(const Step& step, const Action& action, Trail trail, Times& times) {
  const bool works = takes_part(step, action);
  Tensors gradients = std::move(trail.gradients);
  if (works && action.stage + 1 < stages_.count()) {
    gradients = trace::timed("communication", times.communication,
                             [&] { return post_.receive(link(action.stage + 1, action.stage, /*is_sender=*/false)); });
  }

  const trace::Span span("backward", times.backward);
  for (; !trail.legs.empty(); trail.legs.pop_back()) {
    const Leg& leg = trail.legs.back();
    shards_.with_gradients({leg.blocks.begin, if_among(leg.blocks.begin - 1, stages_.blocks(action.stage))},
                           [&] { passes_.backward(leg.outputs, gradients); });
    gradients = gradients_of(leg.inputs);
  }
  if (works && action.stage > 0) post_.send(gradients, link(action.stage, action.stage - 1, /*is_sender=*/true));
}

/// A rank without samples only joins the collectives.
bool Executor::takes_part(const Step& step, const Action& action) const {
  return model_joins_ranks_ || !step.rounds[static_cast<size_t>(action.round)].own.empty();
}

/// Each direction between two stages has a channel of its own. Channel 0 is for evaluations.
Post::Address Executor::link(int64_t from_stage, int64_t to_stage, bool is_sender) const {
  return {stages_.rank_of_stage(is_sender ? to_stage : from_stage), 2 * from_stage + (to_stage > from_stage ? 1 : 0)};
}

/// Stages that share a weight then make the same update, so their copies never differ.
void Executor::add_up_ties() const {
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    if (bucket.holders().size() > 1) bucket.holders().all_reduce(parameters_.owned_gradients(bucket))->wait();
  }
}

}  // namespace stoker
