#include "stoker/data/text/pair_corpus.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "stoker/base/unicode.h"
#include "stoker/data/split_source.h"
#include "stoker/formats/tables/columns.h"

namespace stoker {
namespace {

std::vector<fs::path> all_files(const std::optional<PairFiles>& given, const std::string& key) {
  std::vector<fs::path> files;
  if (!given) return files;
  for (const auto* places : {&given->tsv, &given->source, &given->target})
    std::ranges::copy(find_files(*places, key), std::back_inserter(files));
  return files;
}

/// Returns the requested cells of a table's first row, case-folded, whether or not that row is a heading.
std::vector<std::string> first_row(const fs::path& file, const ParallelTextOptions& options) {
  struct Found {
    std::vector<std::string> cells;
  };
  try {
    read_table(file,
               {.columns = options.columns, .encoding = options.encoding, .rules = TableRequest::Rules::kFormat1Pairs},
               [](const TableRow& row) { throw Found{{fold_case(row.cells.at(0)), fold_case(row.cells.at(1))}}; });
  } catch (const Found& found) {
    return found.cells;
  }
  return {};
}

}  // namespace

PairCorpus::PairCorpus(const PairFiles& given, TableRequest request, const std::string& key)
    : is_table_(!given.tsv.empty()),
      files_(is_table_ ? find_files(given.tsv, key) : find_files(given.source, key + ".source")),
      request_(std::move(request)) {
  const std::vector<fs::path> targets = find_files(given.target, key + ".target");
  if (is_table_ && (!given.source.empty() || !targets.empty()))
    throw OptionError(key, "has both a tsv and a source or target; set {}.tsv=null to use the latter", key);
  if (files_.empty() || (!is_table_ && targets.size() != files_.size())) {
    throw OptionError(key, "must be one table, or {{source, target}} with equally many files; got {} and {}",
                      files_.size(), targets.size());
  }
  files_.insert(files_.end(), targets.begin(), targets.end());
  if (!is_table_ && request_.rules == TableRequest::Rules::kCurrent) check_pairing(key);
}

/// Detects a shard that is missing on one side: `b.en` would be paired with another file although `b.de` is present.
void PairCorpus::check_pairing(const std::string& key) const {
  const auto sources = std::span(files_).first(files_.size() / 2);
  const auto targets = std::span(files_).last(sources.size());
  const auto stem = [](const fs::path& file) { return (file.extension() == ".gz" ? file.stem() : file).stem(); };
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto same_stem = std::ranges::find(targets, stem(sources[i]), stem);
    if (same_stem == targets.end() || stem(targets[i]) == stem(sources[i])) continue;
    throw OptionError(key, "would pair {} with {}, and not with {}; give both sides the same files in the same order",
                      sources[i].string(), targets[i].string(), same_stem->string());
  }
}

std::string PairCorpus::settings() const {
  return request_.encoding.name +
         (is_table_ ? fmt::format(" table {} {}", request_.columns, fmt::underlying(request_.rules)) : " sides");
}

void PairCorpus::read(const std::function<void(const SentencePair&, const fs::path& file)>& handle) const {
  const size_t count = is_table_ ? files_.size() : files_.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    const auto with_file = [&](const SentencePair& pair) { handle(pair, files_[i]); };
    if (is_table_) {
      read_pair_table(files_[i], request_, with_file);
    } else {
      read_aligned_files(files_[i], files_[count + i], request_.encoding, with_file);
    }
  }
}

PairFiles training_files(const ParallelTextOptions& options, const DataSource::Context& context) {
  const std::vector<fs::path> eval = all_files(options.eval, "eval");
  const std::vector<fs::path> test = all_files(options.test, "test");
  PairFiles files = options.train;
  for (const auto& [places, key] :
       {std::pair{&files.tsv, "train"}, {&files.source, "train.source"}, {&files.target, "train.target"}})
    *places = without_other_splits(find_files(*places, key), eval, test, context);
  return files;
}

void check_column_order(const ParallelTextOptions& options) {
  if (!numbered_column(options.columns.at(0))) return;
  std::map<std::vector<std::string>, fs::path> seen;
  for (const auto& [given, key] : {std::pair{std::optional(options.train), "train"}, {options.eval, "eval"}}) {
    for (const fs::path& file : given ? find_files(given->tsv, key) : std::vector<fs::path>()) {
      const std::vector<std::string> cells = first_row(file, options);
      const auto reversed = seen.find({cells.rbegin(), cells.rend()});
      if (reversed != seen.end() && reversed->first != cells) {
        throw InputError("{} has the columns {}, but {} has them the other way round; name them in data.columns",
                         file.string(), fmt::join(cells, " and "), reversed->second.string());
      }
      seen.emplace(cells, file);
    }
  }
}

}  // namespace stoker
