#include "stoker/data/text/chat_sets.h"

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/text/conversations.h"
#include "stoker/data/text/sequence_batch.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/tables/table.h"

namespace stoker {
namespace {

/// Turns conversations into sequences whose answers are scored.
class ConversationEncoder {
 public:
  explicit ConversationEncoder(const LanguageSchema& schema) : schema_(schema), template_(schema.chat_template()) {}

  /// Returns the tokens up to the end of the last answer. With `only_last`, the earlier answers are not scored.
  std::vector<int32_t> encode(const conversations::Messages& messages, bool only_last) const {
    const ChatTemplate::Rendered rendered =
        template_.render(std::vector<ChatMessage>(messages.begin(), messages.end()), /*add_generation_prompt=*/false);
    auto [tokens, ends] = schema_.tokenizer->encode_with_special(rendered.text, rendered.literal);
    std::vector<Range> answers;
    for (size_t number = 0; const conversations::Message& message : messages) {
      if (message.role != "assistant") continue;
      if (message.is_scored) answers.push_back(rendered.answers.at(number));
      ++number;
    }
    if (only_last) answers = {rendered.answers.back()};
    auto answer = answers.begin();
    for (size_t i = 1; i < tokens.size(); ++i) {
      // Some of a character's tokens may have no bytes of their own.
      const int64_t start = std::min(ends[i - 1], ends[i] - 1);
      while (answer != answers.end() && answer->end <= start) ++answer;
      if (answer == answers.end()) {
        tokens.resize(i);
      } else if (answer->begin < ends[i]) {
        tokens[i] |= token::kIsScored;
      }
    }
    tokens.at(0) |= token::kStartsSequence;
    return tokens;
  }

  bool fits(const std::vector<int32_t>& tokens) const { return std::ssize(tokens) <= schema_.max_length; }

 private:
  LanguageSchema schema_;
  ChatTemplate template_;
};

/// A row's tokens, and whether some or all of them were left out because the row is too long.
struct EncodedRow {
  std::vector<int32_t> tokens;
  bool is_too_long = false;
};

using EncodeRow = std::function<EncodedRow(const ConversationEncoder& encoder, const Json& row)>;

void report_long_rows(const Json& counts, const fs::path& file, int64_t max_length) {
  const int64_t rows = counts.at("rows");
  const int64_t cut = counts.at("cut");
  const int64_t dropped = counts.at("dropped");
  if (cut + dropped == 0) return;
  const std::string message = fmt::format(
      "{} of the {} rows of {} have more than the {} tokens of data.max_length, first at {}: {} are cut, and {} are "
      "left out",
      format_count(cut + dropped), format_count(rows), file.string(), max_length, counts.at("first").get<std::string>(),
      format_count(cut), format_count(dropped));
  if (2 * dropped > rows) throw InputError("{}. Raise data.max_length", message);
  log::warn("{}", message);
}

/// `columns` are those that the recipe names.
std::unique_ptr<DataSource> make_conversation_source(const ConversationSetOptions& options,
                                                     LanguageSchema::Samples kind,
                                                     const std::vector<std::string>& columns, const EncodeRow& encode,
                                                     const DataSource::Context& context) {
  const std::optional<LanguageSchema> found = LanguageSchema::find(options.vocab, context, options.max_length);
  if (!found) {
    throw OptionError("vocab",
                      "must be a tokenizer.json with byte-pair encoding, or a folder or model that has one, unless "
                      "init.from is a language model");
  }
  const LanguageSchema schema = found->for_conversations(kind);
  const ConversationEncoder encoder(schema);
  TableRequest request{
      .encoding = options.encoding, .keeps_all_columns = true, .possible_columns = conversations::usual_columns()};
  std::ranges::copy_if(columns, std::back_inserter(request.possible_columns), std::not_fn(&std::string::empty));

  const auto read = [&](const std::vector<fs::path>& files) {
    const auto fill = [&](const RowCache::Add& add) {
      Json counts = {{"rows", 0}, {"cut", 0}, {"dropped", 0}};
      const auto count = [&](const char* name) { counts[name] = counts[name].get<int64_t>() + 1; };
      for (const fs::path& file : files) {
        read_table(file, request, [&](const TableRow& row) {
          const std::string place = fmt::format("{}:{}", file.string(), row.line);
          EncodedRow encoded;
          try {
            encoded = encode(encoder, row.all);
          } catch (const InputError& error) {
            throw InputError("{}: {}", place, error.what());
          }
          count("rows");
          if (!encoded.tokens.empty()) add(encoded.tokens);
          if (!encoded.is_too_long) return;
          count(encoded.tokens.empty() ? "dropped" : "cut");
          counts.emplace("first", place);
        });
      }
      return counts;
    };
    const std::string settings =
        fmt::format("conversations {} {} {}", schema.fingerprint(), options.encoding.name, columns);
    const auto samples = std::make_shared<SequenceSamples>(files, settings, fill, schema.tokenizer);
    report_long_rows(samples->rows().facts(), files.front(), schema.max_length);
    return samples;
  };
  return make_split_source(schema.json(), options.read_parts(read, context), options.splits, context);
}

}  // namespace

void ConversationSetOptions::describe(Fields& fields) {
  SplitFileOptions::describe(fields);
  describe_vocab(fields, vocab);
  fields.add("max_length", max_length, "The maximum number of tokens in a conversation")
      .at_least(8)
      .at_most(kMaxTokens);
  describe_encoding(fields, encoding);
  fields.add("prompt", prompt, "The column with the user's message. auto takes prompt, or instruction and input")
      .or_word("auto");
}

void ChatOptions::describe(Fields& fields) {
  ConversationSetOptions::describe(fields);
  fields.add("completion", completion, "The column with the answer. auto takes messages, completion or output")
      .or_word("auto");
}

std::unique_ptr<DataSource> ChatOptions::build(const DataSource::Context& context) const {
  const auto encode = [&](const ConversationEncoder& encoder, const Json& row) {
    std::vector<int32_t> tokens = encoder.encode(conversations::whole(row, prompt, completion), /*only_last=*/false);
    if (encoder.fits(tokens)) return EncodedRow{tokens};
    tokens.resize(static_cast<size_t>(max_length));
    while (!tokens.empty() && !token::is_scored(tokens.back())) tokens.pop_back();
    return EncodedRow{tokens, /*is_too_long=*/true};
  };
  return make_conversation_source(*this, LanguageSchema::Samples::kChat, {prompt.value_or(""), completion.value_or("")},
                                  encode, context);
}

void PreferencesOptions::describe(Fields& fields) {
  ConversationSetOptions::describe(fields);
  fields.add("chosen", chosen, "The column with the better answer");
  fields.add("rejected", rejected, "The column with the worse answer");
}

std::unique_ptr<DataSource> PreferencesOptions::build(const DataSource::Context& context) const {
  if (chosen == rejected) throw OptionError("rejected", "must be another column than data.chosen; both are {}", chosen);
  const auto encode = [&](const ConversationEncoder& encoder, const Json& row) {
    EncodedRow pair;
    for (const std::string& answer : {chosen, rejected}) {
      const std::vector<int32_t> tokens =
          encoder.encode(conversations::with_answer(row, prompt, answer), /*only_last=*/true);
      pair.is_too_long |= !encoder.fits(tokens);
      pair.tokens.insert(pair.tokens.end(), tokens.begin(), tokens.end());
    }
    if (pair.is_too_long) pair.tokens.clear();  // A part of an answer may not be the better one.
    return pair;
  };
  return make_conversation_source(*this, LanguageSchema::Samples::kPreferences, {prompt.value_or(""), chosen, rejected},
                                  encode, context);
}

}  // namespace stoker
