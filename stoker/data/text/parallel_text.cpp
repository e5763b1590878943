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

/// Appends text to a row: first its size in bytes, and then its bytes, packed four to an int32.
void append_text(std::vector<int32_t>& row, std::string_view text) {
  row.push_back(static_cast<int32_t>(text.size()));
  const size_t start = row.size();
  row.resize(start + (text.size() + 3) / 4);
  std::ranges::copy(text, reinterpret_cast<char*>(row.data() + start));
}

std::string_view text_in(std::span<const int32_t> rest) {
  return {reinterpret_cast<const char*>(rest.data() + 1), static_cast<size_t>(rest.front())};
}

/// Returns a uniform sample of the lines of both sides (reservoir sampling). For a small corpus it returns all lines.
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

/// Returns why a pair should not be trained on, or nothing if it is fine. The lengths include the end-of-sentence
/// token.
std::optional<std::string> drop_reason(const ParallelTextOptions& options, int64_t source, int64_t target) {
  const auto [shorter, longer] = std::minmax(source, target);
  if (shorter == 1) return "with an empty side";
  if (shorter - 1 < options.min_length) return "below data.min_length";
  if (longer > options.max_length) return "above data.max_length";
  if (static_cast<double>(longer) > options.max_ratio.value_or(HUGE_VAL) * static_cast<double>(shorter))
    return "above data.max_ratio";
  return std::nullopt;
}

/// The tokenised pairs of one split. A cached row holds the lengths of both sides, their tokens, and the target's text.
class TokenizedPairs final : public SplitPart {
 public:
  /// Only the training split sets `drops`, because an evaluation score must cover every pair in its files.
  TokenizedPairs(const PairCorpus& corpus, const SentencePiece& vocabulary, const ParallelTextOptions& options,
                 bool drops)
      : vocabulary_(vocabulary),
        rows_(corpus.files(),
              fmt::format("pairs {} {} {} {} {} {}", corpus.settings(), sha256_of_text(vocabulary.model()), drops,
                          options.min_length, options.max_length, options.max_ratio.value_or(0)),
              [&](const RowCache::Add& add) { return convert(corpus, options, drops, add); }) {
    report(corpus.files().front(), drops);
  }

  /// Chooses the BLEU tokenizer from the writing system of some evenly spaced target sentences.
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

  /// Tokenises the corpus into rows. Returns the number of pairs for each result of `drop_reason`.
  Json convert(const PairCorpus& corpus, const ParallelTextOptions& options, bool drops,
               const RowCache::Add& add) const {
    std::map<std::string, int64_t> reason_counts;
    corpus.read([&](const SentencePair& pair, const fs::path& file) {
      std::vector<int32_t> row(2);
      for (size_t side = 0; const std::string* text : {&pair.source, &pair.target}) {
        const std::vector<int32_t> ids = vocabulary_.encode(*text);
        row[side++] = static_cast<int32_t>(ids.size() + 1);
        row.insert(row.end(), ids.begin(), ids.end());
        row.push_back(vocabulary_.end());
      }
      const auto reason = drop_reason(options, row[0], row[1]);
      if (reason) ++reason_counts[*reason];
      if (reason && drops) return;
      if (std::max(row[0], row[1]) > kMaxTokens) {
        throw InputError("{}:{}: a sentence of this pair has more than {} tokens; split it over several lines",
                         file.string(), pair.line, format_count(kMaxTokens));
      }
      append_text(row, trim(pair.target));
      add(row);
    });
    return reason_counts;
  }

  void report(const fs::path& file, bool drops) const {
    int64_t total = 0;
    std::vector<std::string> kinds;
    for (const auto& [reason, count] : rows_.facts().items()) {
      total += count.get<int64_t>();
      kinds.push_back(fmt::format("{} {}", format_count(count), reason));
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
  fields.add("source", source, "The source sentences, one on each line: files, folders or patterns, plain or gzip");
  fields.add("target", target,
             "The translations of the source sentences, line by line: files, folders or patterns, plain or gzip");
  fields.add(
      "tsv", tsv,
      "A table with one sentence pair in each row, as TSV, CSV, JSON or Parquet. Use it instead of source and target");
}

void ParallelTextOptions::describe(Fields& fields) {
  fields.add("train", train, "The training pairs: {source, target}, or the path of a table").required().may_change();
  fields.add("eval", eval, "The pairs to evaluate on during training: {source, target}, or the path of a table")
      .may_change();
  fields.add("test", test, "The pairs for stoker eval --split test: {source, target}, or the path of a table")
      .may_change();
  fields.add("columns", columns,
             "The source column and the target column of a table: names, or numbers counted from 1");
  describe_encoding(fields, encoding);
  fields
      .add("vocab", vocab,
           "A SentencePiece .model file. By default, the vocabulary of init.from is used, or else one is learned from "
           "the training data")
      .may_change();
  fields
      .add("vocab_size", vocab_size,
           "The maximum number of pieces in a learned vocabulary, for both languages together")
      .at_least(8)
      .at_most(1e6);
  fields.add("min_length", min_length, "Drop a training pair if either side has fewer tokens than this").at_least(1);
  fields
      .add("max_length", max_length,
           "Drop a training pair if either side has more tokens than this, counting the end token. When translating, a "
           "longer line is split into parts")
      .at_least(4)
      .at_most(kMaxTokens);
  fields
      .add("max_ratio", max_ratio,
           "Drop a training pair if one side is more than this many times as long as the other; none turns this off")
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
    // A resumed run no longer needs the `vocab` file. If the file still exists, it must not have changed.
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
    auto pairs = std::make_shared<TokenizedPairs>(corpus, *vocabulary, options, /*drops=*/key == "train");
    if (pairs->size() == 0)
      throw OptionError(key, "must hold pairs within the limits on their length; {} has none",
                        corpus.files().front().string());
    return pairs;
  };
  const std::shared_ptr<const TokenizedPairs> training = context.skips_training ? nullptr : read(trained, "train");
  const std::shared_ptr<const TokenizedPairs> validation = eval ? read(*eval, "eval") : nullptr;
  schema.bleu_tokenizer = (training ? training : validation)->bleu_tokenizer();
  SplitParts parts{training, validation};
  if (test) parts.read_test = [read, files = *test] { return read(files, "test"); };
  return make_split_source(schema.json(), parts, splits, context);
}

}  // namespace stoker
