#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "stoker/data/split_source.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/formats/encoding.h"
#include "stoker/formats/location.h"

/// What the sets of text for BERT share.
namespace stoker {

class TextSamples : public SplitPart {
 public:
  virtual TokenSample get(const Slot& slot) const = 0;
  Batch load(std::span<const Slot> slots) const final;
};

struct TextSetOptions {
  using Kind = DataSource;
  using Reader = std::function<std::shared_ptr<const TextSamples>(const std::vector<fs::path>& files)>;

  std::optional<Location> vocab;
  std::optional<bool> lowercase;
  std::vector<fs::path> train;
  std::vector<fs::path> eval;
  std::vector<fs::path> test;
  SplitOptions splits;

  void describe(Fields& fields);

  /// Returns the checkpoint's tokenizer, or that of `vocab`, or else that of the weights that the run starts from.
  std::shared_ptr<const WordPiece> tokenizer(const DataSource::Context& context) const;
  /// Calls `read` with the files of a split, and refuses them if they hold no samples. Null if the split has no files.
  std::shared_ptr<const TextSamples> read_split(Split split, const Reader& read) const;
  /// Reads the training split without the files of the others. Returns null if the context skips it.
  std::shared_ptr<const TextSamples> read_training(const Reader& read, const DataSource::Context& context) const;
  /// Calls `read` for each split that has files, `train` first, and only then looks at `schema`.
  std::unique_ptr<DataSource> make_source(const TextSchema& schema, const Reader& read,
                                          const DataSource::Context& context) const;
};

/// Declares `data.encoding`.
void describe_encoding(Fields& fields, Encoding& encoding);

/// Refuses text of which the vocabulary knows next to nothing. `file` is the first that was read.
void refuse_unknown_text(int64_t tokens, int64_t unknown_tokens, const fs::path& file);

/// Tells one tokenizer from another, for a cache's settings.
std::string fingerprint_of(const WordPiece& tokenizer);

}  // namespace stoker
