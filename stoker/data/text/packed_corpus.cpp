#include "stoker/data/text/packed_corpus.h"

#include "stoker/base/text.h"
#include "stoker/data/text/sequence_batch.h"
#include "stoker/formats/tables/table.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

class WindowPacker {
 public:
  WindowPacker(const LanguageSchema& schema, const RowCache::Add& add) : schema_(schema), add_(add) {}

  void add_line(const std::string& line) {
    constexpr size_t kMostPendingBytes = 1 << 20;
    if (trim(line).empty()) {
      end_document();
      return;
    }
    if (pending_.size() > kMostPendingBytes) encode_pending();
    pending_ += (is_in_document_ || !pending_.empty() ? "\n" : "") + line;
  }

  void add_document(const std::string& text) {
    if (!trim(text).empty()) pending_ = text;
    end_document();
  }

  void end_document() {
    if (pending_.empty()) return;
    encode_pending();
    if (const std::optional<int32_t> eos = schema_.tokenizer->eos()) add_token(*eos);
    is_in_document_ = false;
  }

  void end_window() {
    if (std::ranges::any_of(window_, token::is_scored)) add_(window_);
    // The last token was only a label, so it is the next window's first input.
    if (!window_.empty()) window_ = {token::id_of(window_.back()) | token::kStartsSequence};
  }

 private:
  void encode_pending() {
    const std::string text = std::exchange(pending_, {});
    for (const int32_t id : is_in_document_ ? schema_.tokenizer->encode(text) : schema_.encode_start(text))
      add_token(id);
  }

  void add_token(int32_t id) {
    window_.push_back(id | (std::exchange(is_in_document_, true) ? token::kIsScored : token::kStartsSequence));
    if (std::ssize(window_) > schema_.max_length) end_window();
  }

  const LanguageSchema& schema_;
  const RowCache::Add& add_;
  std::string pending_;
  std::vector<int32_t> window_;
  bool is_in_document_ = false;
};

}  // namespace

std::unique_ptr<DataSource> make_packed_corpus(const TextCorpusOptions& options, const LanguageSchema& schema,
                                               const DataSource::Context& context) {
  if (options.lowercase) throw OptionError("lowercase", "is only for BERT's tokenizers; leave it out");
  const std::string settings = fmt::format("windows {} {}", schema.fingerprint(), options.encoding.name);
  const auto read = [&](const std::vector<fs::path>& files) {
    const auto fill = [&](const RowCache::Add& add) {
      WindowPacker packer(schema, add);
      for (const fs::path& file : files) {
        if (is_table_file(file)) {
          read_table(file, {{"text"}, options.encoding},
                     [&](const TableRow& row) { packer.add_document(row.cells[0]); });
          continue;
        }
        for (LineReader lines(file, options.encoding); const auto line = lines.next();) packer.add_line(*line);
        packer.end_document();
      }
      packer.end_window();
      return Json();
    };
    return std::make_shared<SequenceSamples>(files, settings, fill, schema.tokenizer);
  };
  return make_split_source(schema.json(), options.read_parts(read, context), options.splits, context);
}

}  // namespace stoker
