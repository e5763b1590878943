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

void describe_vocab(Fields& fields, std::optional<Location>& vocab) {
  fields
      .add("vocab", vocab,
           "A tokenizer.json or vocab.txt, or a folder or model that has one. By default, the tokenizer of init.from")
      .may_change();
}

void TextSetOptions::describe(Fields& fields) {
  describe_vocab(fields, vocab);
  fields.add("lowercase", lowercase, "For BERT, lowercase the text and strip its accents; auto follows the vocabulary")
      .or_word("auto");
  SplitFileOptions::describe(fields);
}

std::shared_ptr<const EncoderTokenizer> TextSetOptions::tokenizer(const DataSource::Context& context) const {
  const bool is_saved = TextSchema::describes(context.saved);
  // A resumed run no longer needs the `vocab` file. If the file still exists, it must not have changed.
  const bool reads_vocab = vocab && (!is_saved || (fs::exists(vocab->text) && !began_in_format_1(context.saved)));
  std::shared_ptr<const EncoderTokenizer> given = reads_vocab ? load_encoder_tokenizer(*vocab, lowercase) : nullptr;
  if (vocab && !is_saved) {
    if (given) return given;
    throw OptionError("vocab", "must be a tokenizer.json or vocab.txt, or a folder or model that has one; got {}",
                      vocab->text);
  }
  Json origin = context.origin ? context.origin() : Json();
  if (!TextSchema::describes(origin))
    throw OptionError(
        "vocab",
        "is missing; give a vocab.txt or hf://google-bert/bert-base-uncased, or an init.from that has a tokenizer");
  if (lowercase) origin["lowercase"] = *lowercase;
  std::shared_ptr<const EncoderTokenizer> inherited = TextSchema::from(origin).tokenizer;
  if (given && given->tokens() != inherited->tokens())
    throw OptionError(
        "vocab",
        "has other tokens than the run was trained with; restore it, or start anew with --fresh or another --out");
  return inherited;
}

std::unique_ptr<DataSource> TextSetOptions::make_source(const TextSchema& schema, const Reader& read,
                                                        const DataSource::Context& context) const {
  const SplitParts parts = read_parts(read, context);
  return make_split_source(schema.json(), parts, splits, context);
}

void refuse_unknown_text(int64_t tokens, int64_t unknown_tokens, const fs::path& file) {
  if (10 * unknown_tokens <= 9 * tokens) return;
  throw InputError(
      "{}: {}% of the words are not in the vocabulary, so the model would see only [UNK]. Choose an init.from or "
      "data.vocab for this language, and check data.encoding",
      file.string(), 100 * unknown_tokens / tokens);
}

std::string fingerprint_of(const WordPiece& tokenizer) {
  const auto [lowercase, strip_accents, split_chinese] = tokenizer.normalization();
  return sha256_of_text(tokenizer.vocabulary() +
                        dump({lowercase, strip_accents, split_chinese, tokenizer.settings().added}));
}

}  // namespace stoker
