#include <algorithm>
#include <cmath>

#include "stoker/base/text.h"
#include "stoker/data/text/packed_corpus.h"
#include "stoker/data/text/row_cache.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/tables/table.h"
#include "stoker/formats/text_file.h"

// A corpus is cut into passages: consecutive whole sentences from one document, as many as fit in a sample. The cached
// row of a passage holds the number of its document, followed by its tokens.
namespace stoker {
namespace {

/// The bit that is set in the last token of a sentence.
constexpr int32_t kEndsSentence = 1 << 30;

bool ends_sentence(int32_t token) { return (token & kEndsSentence) != 0; }

class PassageCutter {
 public:
  PassageCutter(const WordPiece& tokenizer, int64_t capacity, const RowCache::Add& add)
      : tokenizer_(tokenizer),
        stops_(tokenizer.encode(". ! ? 。")),
        capacity_(static_cast<size_t>(capacity)),
        add_(add) {
    std::erase(stops_, tokenizer.special().unknown);
  }

  /// Each row of a table is a document. In any other file, a blank line ends one.
  void add_file(const fs::path& file, const Encoding& encoding) {
    if (is_table_file(file)) {
      read_table(file, {{"text"}, encoding}, [&](const TableRow& row) {
        for (const std::string& line : split(row.cells[0], '\n')) add_line(line);
        end_document();
      });
      return;
    }
    for (LineReader lines(file, encoding); const auto line = lines.next();)
      trim(*line).empty() ? end_document() : add_line(*line);
    end_document();
  }

  int64_t all_tokens = 0;
  int64_t unknown_tokens = 0;

 private:
  void add_line(const std::string& line) {
    const std::vector<int32_t> ids = tokenizer_.encode(line);
    all_tokens += std::ssize(ids);
    unknown_tokens += std::ranges::count(ids, tokenizer_.special().unknown);
    for (const int32_t& id : ids) {
      if (tokens_.size() == capacity_) cut();
      tokens_.push_back(&id == &ids.back() || std::ranges::count(stops_, id) > 0 ? id | kEndsSentence : id);
    }
  }

  void end_document() {
    if (tokens_.empty()) return;
    emit(tokens_.size());
    document_ = (document_ + 1) % kEndsSentence;
  }

  void cut() {
    const auto last = std::ranges::find_if(tokens_.rbegin(), tokens_.rend() - 1, ends_sentence);
    emit(last == tokens_.rend() - 1 ? capacity_ : static_cast<size_t>(tokens_.rend() - last));
  }

  void emit(size_t count) {
    std::vector<int32_t> row{document_};
    std::copy_n(tokens_.begin(), count, std::back_inserter(row));
    tokens_.erase(tokens_.begin(), tokens_.begin() + static_cast<ptrdiff_t>(count));
    if (count >= 2) add_(row);  // A single token cannot be split into a pair.
  }

  const WordPiece& tokenizer_;
  std::vector<int32_t> stops_;
  size_t capacity_;
  const RowCache::Add& add_;
  std::vector<int32_t> tokens_;
  int32_t document_ = 0;
};

/// Returns where the second part of a passage starts: after a random sentence, or at a random token if the passage has
/// only one sentence.
size_t split_point(std::span<const int32_t> tokens, Random random) {
  std::vector<size_t> starts;
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (ends_sentence(tokens[i - 1])) starts.push_back(i);
  }
  if (starts.empty()) return static_cast<size_t>(1 + random.below(0, std::ssize(tokens) - 1));
  return starts[static_cast<size_t>(random.below(0, std::ssize(starts)))];
}

class Corpus final : public TextSamples {
 public:
  Corpus(const std::vector<fs::path>& files, TextSchema schema, const TextCorpusOptions& options)
      : schema_(std::move(schema)),
        masked_share_(options.masked_share),
        passages_(
            files,
            fmt::format("corpus {} {} {}", fingerprint_of(tokenizer()), schema_.max_length, options.encoding.name),
            [&](const RowCache::Add& add) {
              PassageCutter cutter(tokenizer(), schema_.max_length - 3, add);
              for (const fs::path& file : files) cutter.add_file(file, options.encoding);
              refuse_unknown_text(cutter.all_tokens, cutter.unknown_tokens, files.front());
              return Json();
            }) {}

  int64_t size() const override { return passages_.size(); }
  std::string fingerprint() const override { return passages_.fingerprint(); }

  TokenSample get(const Slot& slot) const override {
    const auto own = passages_[slot.index].subspan(1);
    const size_t split = split_point(own, slot.random.fork("split"));
    const int64_t partner =
        slot.random.uniform(0) < 0.5 ? slot.index : passage_of_other_document(slot.index, slot.random.fork("partner"));
    auto second = own.subspan(split);
    if (partner != slot.index) {
      // Use the end of a passage here too, so that the model cannot tell a random second part by its start or length.
      const auto other = passages_[partner].subspan(1);
      second = other.subspan(split_point(other, slot.random.fork("partner's split")));
      second = second.first(std::min(second.size(), static_cast<size_t>(schema_.max_length) - 3 - split));
    }
    TokenSample sample = TokenSample::of({ids_of(own.first(split)), ids_of(second)}, tokenizer(), schema_.max_length);
    sample.label = partner == slot.index ? 0 : 1;
    mask(sample, slot.random.fork("mask"));
    return sample;
  }

 private:
  const WordPiece& tokenizer() const { return schema_.word_piece(); }

  static std::vector<int32_t> ids_of(std::span<const int32_t> tokens) {
    std::vector<int32_t> ids(tokens.begin(), tokens.end());
    for (int32_t& id : ids) id &= ~kEndsSentence;
    return ids;
  }

  /// Returns a random passage from another document, if one is found in a few draws.
  int64_t passage_of_other_document(int64_t index, Random random) const {
    int64_t other = index;
    for (int64_t draw = 0; draw < 10 && passages_[other][0] == passages_[index][0]; ++draw)
      other = random.below(draw, size());
    return other;
  }

  /// Chooses the tokens to predict. Of those, 80% become [MASK], 10% become a random token, and 10% are unchanged.
  void mask(TokenSample& sample, Random random) const {
    std::vector<int32_t> candidates;
    for (int32_t position = 0; const int32_t id : sample.ids) {
      if (!tokenizer().is_special(id)) candidates.push_back(position);
      ++position;
    }
    const int64_t count = std::ssize(candidates);
    const int64_t chosen =
        std::min(count, std::max<int64_t>(1, std::llround(masked_share_ * static_cast<double>(count))));
    for (int64_t i = 0; i < chosen; ++i) {
      const int32_t position = candidates[static_cast<size_t>(random.permute(i, count))];
      int32_t& id = sample.ids[static_cast<size_t>(position)];
      sample.masked.push_back({position, id, 1});
      const Random draws = random.fork(position);
      const auto other = static_cast<int32_t>(draws.below(1, tokenizer().size()));
      if (draws.uniform(0) < 0.8) {
        id = tokenizer().special().mask;
      } else if (draws.uniform(0) < 0.9 && !tokenizer().is_special(other)) {
        id = other;
      }
    }
  }

  TextSchema schema_;
  double masked_share_;
  RowCache passages_;
};

}  // namespace

void TextCorpusOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("max_length", max_length, "The maximum number of tokens in a sample, including special ones such as [CLS]")
      .at_least(8)
      .at_most(kMaxTokens);
  fields
      .add("masked_share", masked_share,
           "For BERT, the fraction of the tokens that are masked for the model to predict")
      .above(0)
      .at_most(1);
  describe_encoding(fields, encoding);
}

std::unique_ptr<DataSource> TextCorpusOptions::build(const DataSource::Context& context) const {
  if (const auto language = LanguageSchema::find(vocab, context, max_length))
    return make_packed_corpus(*this, *language, context);
  const TextSchema schema{tokenizer(context), max_length, 2};
  return make_source(
      schema, [&](const std::vector<fs::path>& files) { return std::make_shared<Corpus>(files, schema, *this); },
      context);
}

}  // namespace stoker
