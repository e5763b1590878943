#include "stoker/data/text/text_source.h"

#include <algorithm>

#include "stoker/formats/checksum.h"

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
