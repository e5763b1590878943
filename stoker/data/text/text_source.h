#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "stoker/data/split_source.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/formats/encoding.h"
#include "stoker/formats/location.h"

/// The parts that the text data sets have in common.
namespace stoker {

/// One split of a text data set. Subclasses supply single samples, and `load` collates them into a batch.
class TextSamples : public SplitPart {
 public:
  virtual TokenSample get(const Slot& slot) const = 0;
  Batch load(std::span<const Slot> slots) const final;
};

/// The options that all data sets for text encoders have.
struct TextSetOptions : SplitFileOptions {
  std::optional<Location> vocab;
  std::optional<bool> lowercase;

  void describe(Fields& fields);

  /// Returns the tokenizer of the checkpoint being resumed, or else that of `vocab`, or else that of the initial
  /// weights.
  std::shared_ptr<const EncoderTokenizer> tokenizer(const DataSource::Context& context) const;
  /// Reads the splits and returns the data source. `schema` is read only afterwards, so `read` may still update it.
  std::unique_ptr<DataSource> make_source(const TextSchema& schema, const Reader& read,
                                          const DataSource::Context& context) const;
};

/// Declares the option `data.vocab`.
void describe_vocab(Fields& fields, std::optional<Location>& vocab);

/// Throws if more than 90% of the tokens are unknown to the vocabulary. The error names `file`, the first file that was
/// read.
void refuse_unknown_text(int64_t tokens, int64_t unknown_tokens, const fs::path& file);

/// Returns a checksum that identifies a tokenizer, for use in a cache key.
std::string fingerprint_of(const WordPiece& tokenizer);

}  // namespace stoker
