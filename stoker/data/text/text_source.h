#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "stoker/data/splits.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"

/// What the sets of text share.
namespace stoker {

/// The samples in the files of one split.
class TextSamples {
 public:
  virtual ~TextSamples() = default;

  virtual int64_t size() const = 0;
  virtual TokenSample get(const Slot& slot) const = 0;
  virtual std::string fingerprint() const = 0;
  virtual Json preview(int64_t /*index*/) const { return nullptr; }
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

  /// That of `vocab`, or else of the weights that the run starts from.
  std::shared_ptr<const WordPiece> tokenizer(const DataSource::Context& context) const;
  /// Calls `read` for each split that has files, `train` first, and only then looks at `schema`. Batches are
  /// `collate`'s.
  std::unique_ptr<DataSource> make_source(const TextSchema& schema, const Reader& read) const;
};

/// Tells one tokenizer from another, for a cache's settings.
std::string fingerprint_of(const WordPiece& tokenizer);

}  // namespace stoker
