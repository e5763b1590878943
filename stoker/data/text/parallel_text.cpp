#include "stoker/data/text/parallel_text.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/split_source.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/data/text/pair_corpus.h"
#include "stoker/data/text/row_cache.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/checksum.h"

namespace stoker {
namespace {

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
std::vector<std::string> sample_lines(const PairCorpus& corpus) {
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

std::shared_ptr<const SentencePiece> learn_vocabulary(const PairCorpus& corpus, int64_t size) {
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
  Pairs(const PairCorpus& corpus, const SentencePiece& vocabulary, const ParallelTextOptions& options, bool drops)
      : vocabulary_(vocabulary),
        rows_(corpus.files(),
              fmt::format("pairs {} {} {} {} {} {}", corpus.settings(), sha256_of_text(vocabulary.model()), drops,
                          options.min_length, options.max_length, options.max_ratio.value_or(0)),
              [&](const RowCache::Add& add) { return convert(corpus, options, drops, add); }) {
    report(corpus.files().front(), drops);
  }

  /// Chooses by the script of some targets from all over the files.
  BleuTokenizer bleu_tokenizer() const {
    constexpr int64_t kProbes = 1000;
    ScriptCounter scripts;
    for (int64_t i = 0; i < kProbes; ++i) scripts.add(at(i * size() / kProbes).reference);
    return scripts.tokenizer();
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
  Json convert(const PairCorpus& corpus, const ParallelTextOptions& options, bool drops,
               const RowCache::Add& add) const {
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
  fields.add("tsv", tsv, "Instead of those two: a table with a pair in each row, as TSV, CSV, JSON or Parquet");
}

void ParallelTextOptions::describe(Fields& fields) {
  fields.add("train", train, "{source, target}, or a table").required().may_change();
  fields.add("eval", eval, "The same, to evaluate on").may_change();
  fields.add("test", test, "The same, for stoker eval --split test").may_change();
  fields.add("columns", columns, "The source's and the target's columns in a table: names, or numbers from 1");
  describe_encoding(fields, encoding);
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
  TableRequest request{columns, encoding};
  if (began_in_format_1(context.saved) && !context.skips_training) request.rules = TableRequest::Rules::kFormat1Pairs;
  const PairFiles trained = context.skips_training ? PairFiles() : training_files(*this, context);
  if (context.saved.is_null()) check_column_order(*this);
  PairSchema schema{.max_length = max_length};
  if (PairSchema::describes(context.saved)) {
    schema.vocabulary = PairSchema::from(context.saved).vocabulary;
    // A run that has started needs `vocab` no more. If that is still there, it must not have changed.
    if (vocab && fs::exists(*vocab) && load_sentence_piece(*vocab)->tokens() != schema.vocabulary->tokens())
      throw OptionError(
          "vocab",
          "has other tokens than the run was trained with; restore it, or start anew with --fresh or another --out");
  } else if (vocab) {
    schema.vocabulary = load_sentence_piece(*vocab);
  } else if (const Json origin = context.origin ? context.origin() : Json(); PairSchema::describes(origin)) {
    schema.vocabulary = PairSchema::from(origin).vocabulary;
  } else {
    schema.vocabulary = learn_vocabulary(PairCorpus(trained, request, "train"), vocab_size);
  }

  const auto read = [options = *this, request, vocabulary = schema.vocabulary](const PairFiles& files,
                                                                               const std::string& key) {
    if (key == "test" && files.tsv.empty() && files.target.empty()) throw Unlabelled("data.test has no target files");
    const PairCorpus corpus(files, request, key);
    auto pairs = std::make_shared<Pairs>(corpus, *vocabulary, options, /*drops=*/key == "train");
    if (pairs->size() == 0)
      throw OptionError(key, "must hold pairs within the limits on their length; {} has none",
                        corpus.files().front().string());
    return pairs;
  };
  const std::shared_ptr<const Pairs> training = context.skips_training ? nullptr : read(trained, "train");
  const std::shared_ptr<const Pairs> validation = eval ? read(*eval, "eval") : nullptr;
  schema.bleu_tokenizer = (training ? training : validation)->bleu_tokenizer();
  SplitParts parts{training, validation};
  if (test) parts.read_test = [read, files = *test] { return read(files, "test"); };
  return make_split_source(schema.json(), parts, splits, context);
}

}  // namespace stoker
