#include <algorithm>
#include <bit>
#include <cmath>

#include "stoker/base/text.h"
#include "stoker/data/text/row_cache.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/tfrecord.h"

// Records are validated once and cached without their padding. A cached row holds the label, the length, the token ids,
// the segment ids, and then the position, id and weight of each masked token.
namespace stoker {
namespace {

using tfrecord::Feature;

/// A schema file that describes a set of records, in MindSpore's format.
struct RecordSchema {
  struct Column {
    std::string name;
    std::string type;
    int64_t size;  ///< The number of values, or negative if it is not fixed.
  };

  RecordSchema() = default;
  explicit RecordSchema(fs::path file) : path(std::move(file)), document(read_json_object(path)) {
    constexpr int64_t kHuge = int64_t{1} << 31;
    try {
      if (const Json type = document.value("datasetType", Json("TF")); type != "TF")
        throw InputError("{}: datasetType must be \"TF\"; got {}", path.string(), type.dump());
      most_rows = whole_number(document.value("numRows", 0.0));
      const Json all = document.value("columns", Json::object());
      for (const auto& [key, column] : all.items()) {
        int64_t size = column.contains("shape") ? 1 : -1;
        for (const int64_t extent : whole_numbers(column.value("shape", std::vector<double>())))
          size = extent < 0 || size < 0 ? -1 : std::min(size * std::min(extent, kHuge), kHuge);
        columns.push_back({column.value("name", key), column.at("type"), size});
      }
    } catch (const Json::exception&) {
      throw InputError(
          R"({}: numRows must be a whole number, and each of columns like {{"type": "int64", "rank": 1, "shape": [128]}})",
          path.string());
    }
  }

  fs::path path;
  Json document;
  int64_t most_rows = 0;
  std::vector<Column> columns;
};

/// Validates one example and converts it to a row. Every error names the file and the record.
class RecordChecker {
 public:
  RecordChecker(const tfrecord::Example& example, const tfrecord::Reader& reader)
      : example_(example), reader_(reader) {}

  void check(const RecordSchema& schema) const {
    for (const auto& [name, type, size] : schema.columns) {
      const Feature& found = feature(name);
      const bool is_alike = type.find(found.type == Feature::Type::kFloat ? "float" : "int") != std::string::npos;
      if ((is_alike || found.type == Feature::Type::kBytes) && (size < 0 || size == found.size)) continue;
      fail(fmt::format("has {} {} values in {}, but {} says {}{}; correct the schema", found.size, found.type_name(),
                       name, schema.path.string(), size < 0 ? "" : fmt::format("{} ", size), type));
    }
  }

  std::vector<int32_t> row(int64_t vocabulary) const {
    const int64_t padded = feature("input_ids").size;
    const auto mask = integers("input_mask", padded, 2);
    const auto length = static_cast<size_t>(std::ranges::count(mask, 1));
    if (length == 0 || length > kMaxTokens || !std::ranges::is_sorted(mask, std::greater()))
      fail(fmt::format("must have an input_mask of 1 to {} ones and then zeros; pad at the end", kMaxTokens));

    std::vector<int32_t> row{integers("next_sentence_labels", 1, 2)[0], static_cast<int32_t>(length)};
    std::copy_n(integers("input_ids", padded, vocabulary).begin(), length, std::back_inserter(row));
    std::copy_n(integers("segment_ids", padded, 64).begin(), length, std::back_inserter(row));

    const Feature& weights = typed("masked_lm_weights", Feature::Type::kFloat);
    const auto positions = integers("masked_lm_positions", weights.size, padded);
    const auto ids = integers("masked_lm_ids", weights.size, vocabulary);
    for (size_t i = 0; i < positions.size(); ++i) {
      const float weight = weights.floats[i];
      if (weight == 0) continue;
      if (!std::isfinite(weight) || weight < 0)
        fail(fmt::format("has {} in masked_lm_weights, which must be 0 or more", weight));
      if (std::cmp_greater_equal(positions[i], length))
        fail(fmt::format("masks position {}, which is padding", positions[i]));
      row.insert(row.end(), {positions[i], ids[i], std::bit_cast<int32_t>(weight)});
    }
    return row;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const { throw InputError("{} {}", reader_.place(), problem); }

  const Feature& feature(const std::string& name) const {
    if (const auto found = example_.find(name); found != example_.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& [other, unused] : example_) names.push_back(other);
    fail(fmt::format("has no feature {}, only {}; use records made for BERT's pre-training", name,
                     fmt::join(names, ", ")));
  }

  const Feature& typed(const std::string& name, Feature::Type type) const {
    const Feature& found = feature(name);
    if (found.type != type)
      fail(fmt::format("must have {} in {}; got {}", Feature{type}.type_name(), name, found.type_name()));
    return found;
  }

  std::vector<int32_t> integers(const std::string& name, int64_t size, int64_t end) const {
    const Feature& found = typed(name, Feature::Type::kInteger);
    if (found.size != size) fail(fmt::format("must have {} values in {}; got {}", size, name, found.size));
    for (const int64_t value : found.integers) {
      if (value >= 0 && value < end) continue;
      const bool is_word = name == "input_ids" || name == "masked_lm_ids";
      fail(fmt::format("has {} in {}, outside {}0 to {}{}", value, name, is_word ? "the vocabulary's " : "", end - 1,
                       is_word ? "; set data.vocab to the one that the records were made with" : ""));
    }
    return {found.integers.begin(), found.integers.end()};
  }

  const tfrecord::Example& example_;
  const tfrecord::Reader& reader_;
};

Json convert_records(const std::vector<fs::path>& files, const RecordSchema& schema, int64_t vocabulary,
                     const RowCache::Add& add) {
  int64_t rows = 0;
  int32_t longest = 0;
  int32_t last_segment = 0;
  for (const fs::path& file : files) {
    for (tfrecord::Reader reader(file); schema.most_rows <= 0 || rows < schema.most_rows; ++rows) {
      const auto example = reader.next();
      if (!example) break;
      const RecordChecker checker(*example, reader);
      checker.check(schema);
      const std::vector<int32_t> row = checker.row(vocabulary);
      const auto length = static_cast<size_t>(row[1]);
      longest = std::max(longest, row[1]);
      last_segment = std::max(last_segment, std::ranges::max(std::span(row).subspan(2 + length, length)));
      add(row);
    }
  }
  return {{"max_length", longest}, {"segments", last_segment + 1}};
}

class BertRecords final : public TextSamples {
 public:
  BertRecords(const std::vector<fs::path>& files, const RecordSchema& schema, int64_t vocabulary)
      : rows_(files, fmt::format("records {} {}", vocabulary, dump(schema.document)),
              [&](const RowCache::Add& add) { return convert_records(files, schema, vocabulary, add); }) {}

  const Json& facts() const { return rows_.facts(); }
  int64_t size() const override { return rows_.size(); }
  std::string fingerprint() const override { return rows_.fingerprint(); }

  TokenSample get(const Slot& slot) const override {
    const std::span<const int32_t> row = rows_[slot.index];
    const auto ids = row.begin() + 2;
    const auto segments = ids + row[1];
    TokenSample sample{.ids = {ids, segments}, .segments = {segments, segments + row[1]}, .label = row[0]};
    for (auto masked = segments + row[1]; masked != row.end(); masked += 3)
      sample.masked.push_back({masked[0], masked[1], std::bit_cast<float>(masked[2])});
    return sample;
  }

 private:
  RowCache rows_;
};

}  // namespace

void BertRecordsOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("schema", schema, "A JSON file with numRows and columns that the records are checked against")
      .may_change();
}

std::unique_ptr<DataSource> BertRecordsOptions::build(const DataSource::Context& context) const {
  const RecordSchema stated = schema ? RecordSchema(*schema) : RecordSchema();
  TextSchema text{tokenizer(context)};
  return make_source(
      text,
      [&](std::vector<fs::path> files) {
        std::erase(files, stated.path);  // The schema file may be in the same folder as the records.
        if (files.empty()) throw OptionError("schema", "is the only file there; add the records");
        const auto records = std::make_shared<BertRecords>(files, stated, text.tokenizer->size());
        text.max_length = std::max(text.max_length, records->facts().at("max_length").get<int64_t>());
        text.segments = std::max(text.segments, records->facts().at("segments").get<int64_t>());
        return records;
      },
      context);
}

}  // namespace stoker
#include "stoker/data/text/chat_sets.h"

#include "stoker/base/log.h"

#include "stoker/data/text/conversations.h"
#include "stoker/data/text/sequence_batch.h"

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



#include <map>
#include <regex>

#include "stoker/base/error.h"

#include "stoker/base/unicode.h"

namespace stoker::conversations {
namespace {

/// Returns the value with this name, ignoring case if no name is exact. A null counts as absent.
const Json* find_cell(const Json& row, const std::string& name) {
  if (const auto exact = row.find(name); exact != row.end()) return exact->is_null() ? nullptr : &*exact;
  for (const auto& [key, value] : row.items()) {
    if (fold_case(key) == fold_case(name) && !value.is_null()) return &value;
  }
  return nullptr;
}

std::string columns_of(const Json& row) {
  std::vector<std::string> names;
  for (const auto& [key, value] : row.items()) names.push_back(value.is_null() ? key + " (empty)" : key);
  return list_some(names);
}

const Json& required_cell(const Json& row, const std::string& name) {
  if (const Json* cell = find_cell(row, name)) return *cell;
  throw InputError("there is no {}, only {}; fill it in, or name another column in the recipe's data", name,
                   columns_of(row));
}

void refuse_tools(const Json& holder) {
  for (const char* key : {"tools", "tool_calls", "function_call"}) {
    const Json* cell = find_cell(holder, key);
    if (cell != nullptr && !cell->empty() && *cell != "")
      throw InputError("{} is not supported; write the calls into the messages' content as text", key);
  }
}

/// Returns a cell's text. OpenAI's format may give it as a list of parts.
std::string text_of(const Json& cell, const std::string& name) {
  if (cell.is_primitive()) {
    std::string text = cell.is_string() ? cell.get<std::string>() : cell.dump();
    if (!is_utf8(text)) throw InputError("{} holds bytes that are not UTF-8 text; choose another column", name);
    return text;
  }
  std::string text;
  for (const Json& part : cell) {
    if (!cell.is_array() || !part.is_object() || !part.value("text", Json()).is_string())
      throw InputError("{} must be text; got {:.80}", name, dump(cell));
    text += text_of(part["text"], name);
  }
  return text;
}

/// Reads `{role, content}`, or ShareGPT's `{from, value}`. As in OpenAI's format, a `weight` of 0 is not scored.
Message message_of(const Json& message) {
  static const std::map<std::string, std::string> kRoles{{"system", "system"},       {"user", "user"},
                                                         {"assistant", "assistant"}, {"tool", "tool"},
                                                         {"human", "user"},          {"gpt", "assistant"}};
  if (!message.is_object()) throw InputError("each message must have a role and a content; got {:.80}", dump(message));
  refuse_tools(message);
  const bool is_sharegpt = message.contains("from");
  const auto part = [&](const char* key) {
    const Json* cell = find_cell(message, key);
    if (cell == nullptr) throw InputError("a message has no {}; fill it in, or remove the row", key);
    return text_of(*cell, fmt::format("a message's {}", key));
  };
  const std::string role = part(is_sharegpt ? "from" : "role");
  const auto known = kRoles.find(lowercase(trim(role)));
  if (known == kRoles.end()) throw InputError("a role must be system, user, assistant or tool; got {:.80?}", role);
  const Json* weight = find_cell(message, "weight");
  if (weight != nullptr && *weight != 0 && *weight != 1)
    throw InputError("a message's weight must be 0 or 1; got {:.80}", dump(*weight));
  return {{known->second, part(is_sharegpt ? "value" : "content")}, weight == nullptr || *weight == 1};
}

/// Returns a cell, or the list of messages that it spells. A CSV file holds such a list as JSON text.
Json with_list_parsed(const Json& cell, const std::string& name) {
  static const std::regex kListOfMessages(R"(^\s*\[\s*\{\s*(["'])(role|content|from)\1\s*:)");
  const std::string start = cell.is_string() ? cell.get_ref<const std::string&>().substr(0, 100) : "";
  std::smatch match;
  if (!std::regex_search(start, match, kListOfMessages)) return cell;
  if (match.str(1) == "'")
    throw InputError("{} has messages in Python's notation; save the table as JSON Lines, or use json.dumps", name);
  const std::string& text = cell.get_ref<const std::string&>();
  const Json list = Json::accept(text) ? parse_json(text) : Json::array();
  const auto is_message = [](const Json& one) {
    return one.contains("role") || (one.contains("from") && one.contains("value"));
  };
  return !list.empty() && std::ranges::all_of(list, is_message) ? list : cell;
}

/// Returns a cell's messages. If it is text, it is one message with this role.
Messages messages_in(const Json& row, const std::string& name, const char* role) {
  const Json cell = with_list_parsed(required_cell(row, name), name);
  if (!cell.is_array()) return {Message{{role, text_of(cell, name)}}};
  Messages messages;
  for (const Json& message : cell) messages.push_back(message_of(message));
  return messages;
}

Messages prompt_in(const Json& row, const std::optional<std::string>& column) {
  if (const Json* history = find_cell(row, "history");
      history != nullptr && !history->empty() && *history != "" && *history != "[]")
    throw InputError("history is not supported; write all of the turns as a list in the column messages");
  if (column) return messages_in(row, *column, "user");
  const bool is_instruction = find_cell(row, "prompt") == nullptr && find_cell(row, "instruction") != nullptr;
  Messages messages = messages_in(row, is_instruction ? "instruction" : "prompt", "user");
  for (const char* name : {"input", "context"}) {
    const Json* cell = find_cell(row, name);
    const std::string text = cell == nullptr ? "" : text_of(*cell, name);
    // Some sets keep these columns next to a prompt that was made from them.
    if (!trim(text).empty() && !messages.empty() &&
        (is_instruction || messages.back().content.find(text) == std::string::npos))
      messages.back().content += "\n\n" + text;
  }
  return messages;
}

Messages with_system(Messages messages, const Json& row) {
  refuse_tools(row);
  const Json* system = find_cell(row, "system");
  if (system != nullptr && *system != "" && std::ranges::count(messages, "system", &ChatMessage::role) == 0)
    messages.insert(messages.begin(), Message{{"system", text_of(*system, "system")}});
  return messages;
}

/// Returns the row's column `messages` or `conversations`, if it has one.
std::optional<Messages> listed_in(const Json& row) {
  for (const char* name : {"messages", "conversations"}) {
    const Json* cell = find_cell(row, name);
    if (cell == nullptr) continue;
    Json list = with_list_parsed(*cell, name);
    if (list.is_string()) list = parse_json(list.get<std::string>());
    if (!list.is_array()) throw InputError("{} must be a JSON list of messages; got {:.80}", name, dump(*cell));
    return messages_in({{name, list}}, name, "");
  }
  return std::nullopt;
}

/// Adds the row's `system` column, and checks that the conversation has something to learn from.
Messages completed(Messages messages, const Json& row) {
  messages = with_system(std::move(messages), row);
  if (std::ranges::none_of(messages, [](const Message& one) { return one.role == "assistant" && one.is_scored; }))
    throw InputError("the conversation has no assistant message to learn from; add one, or remove the row");
  for (const Message& message : messages) {
    if (message.role != "system" && trim(message.content).empty())
      throw InputError("the {}'s message is empty; fill it in, or remove the row", message.role);
  }
  return messages;
}

}  // namespace

std::vector<std::string> usual_columns() {
  return {"messages", "prompt",   "completion", "instruction", "input",   "context",
          "output",   "response", "system",     "chosen",      "rejected"};
}

Messages whole(const Json& row, const std::optional<std::string>& prompt,
               const std::optional<std::string>& completion) {
  std::optional<std::string> answer = completion;
  for (const char* name : {"completion", "output", "response"}) {
    if (!answer && find_cell(row, name) != nullptr) answer = name;
  }
  if (const std::optional<Messages> listed = prompt || completion ? std::nullopt : listed_in(row)) {
    if (!answer || listed->empty() || listed->back().role == "assistant") return completed(*listed, row);
    return with_answer(row, find_cell(row, "messages") == nullptr ? "conversations" : "messages", *answer);
  }
  if (answer) return with_answer(row, prompt, *answer);
  throw InputError(
      "a row needs messages, or prompt and completion, or instruction and output, and this one has {}. Name other "
      "columns with data.prompt and data.completion",
      columns_of(row));
}

Messages with_answer(const Json& row, const std::optional<std::string>& prompt, const std::string& answer) {
  const Messages last = messages_in(row, answer, "assistant");
  if (last.empty() || last.back().role != "assistant")
    throw InputError("{} must end with an assistant message", answer);
  Messages messages = last.front().role == "assistant" ? prompt_in(row, prompt) : Messages();
  for (Message& earlier : messages) earlier.is_scored = false;
  messages.insert(messages.end(), last.begin(), last.end());
  return completed(messages, row);
}

Messages question(const Json& row) {
  std::optional<Messages> messages = listed_in(row);
  if (!messages && find_cell(row, "prompt") == nullptr && find_cell(row, "instruction") == nullptr)
    throw InputError("there is no prompt, instruction or messages, only {}; name the column with --text",
                     columns_of(row));
  if (!messages) messages = prompt_in(row, std::nullopt);
  if (!messages->empty() && messages->back().role == "assistant") messages->pop_back();
  if (messages->empty()) throw InputError("there is no message to answer; add one, or remove the row");
  return with_system(*messages, row);
}

}  // namespace stoker::conversations
#include "stoker/data/text/language_schema.h"

#include <mutex>


#include "stoker/formats/checksum.h"

namespace stoker {
namespace {

/// Returns the tokenizer of these files. Parsing takes a tenth of a second or more, so the latest one is kept.
std::shared_ptr<const Bpe> tokenizer_of(const Bpe::Files& files, const std::string& place) {
  static std::mutex mutex;
  static std::shared_ptr<const Bpe> latest;
  const std::scoped_lock lock(mutex);
  if (!latest || latest->files(0) != files) latest = std::make_shared<Bpe>(files, place);
  return latest;
}

/// Returns the special token with which a schema's template ends an assistant's turn, if there is one.
std::optional<int32_t> end_of_turn(const LanguageSchema& schema) {
  const std::array<ChatMessage, 2> messages{{{"user", "Hello"}, {"assistant", "Hello"}}};
  const ChatTemplate::Rendered rendered = schema.chat_template().render(messages, /*add_generation_prompt=*/false);
  const std::string_view text =
      std::string_view(rendered.text).substr(0, static_cast<size_t>(rendered.answers.at(0).end));
  const int32_t last = schema.tokenizer->encode_with_special(text, {}).ids.back();
  return schema.tokenizer->is_special(last) ? std::optional(last) : std::nullopt;
}

}  // namespace

std::optional<LanguageSchema> LanguageSchema::at(const Location& location) {
  const std::optional<Bpe::Files> files = Bpe::find_files(location);
  if (!files) return std::nullopt;
  const std::shared_ptr<const Bpe> tokenizer = tokenizer_of(*files, location.text);
  const bool is_plain = !location.is_on_hub() && location.file(kPlainTextFile);
  return LanguageSchema{tokenizer, 0, tokenizer->chat_template() && !is_plain ? Samples::kChat : Samples::kText};
}

std::optional<LanguageSchema> LanguageSchema::find(const std::optional<Location>& vocab,
                                                   const DataSource::Context& context, int64_t max_length) {
  std::optional<LanguageSchema> found;
  if (vocab && context.saved.is_null()) {
    found = at(*vocab);
  } else if (const Json origin = context.origin ? context.origin() : Json(); describes(origin)) {
    found = from(origin);
  }
  return found ? std::optional(LanguageSchema{found->tokenizer, max_length}) : std::nullopt;
}

LanguageSchema LanguageSchema::for_conversations(Samples kind) const {
  LanguageSchema schema{tokenizer, max_length, kind};
  Bpe::Files files = tokenizer->files(max_length);
  if (!tokenizer->chat_template()) {
    if (!tokenizer->eos())
      throw InputError(
          "the tokenizer has neither a chat template nor an eos_token; add one to its tokenizer_config.json");
    log::info("the tokenizer has no chat template, so turns are written as \"User: ...\" and \"Assistant: ...\"");
    files["chat_template.jinja"] = ChatTemplate::kDefault;
    schema.tokenizer = tokenizer_of(files, "the tokenizer");
  }
  std::vector<int32_t> stops = schema.tokenizer->stop_ids();
  if (const auto end = end_of_turn(schema); end && std::ranges::count(stops, *end) == 0) {
    constexpr auto kFile = "generation_config.json";
    Json config = files.contains(kFile) ? parse_json(files[kFile]) : Json::object();
    stops.push_back(*end);
    config["eos_token_id"] = stops;
    files[kFile] = dump(config, 2) + "\n";
    schema.tokenizer = tokenizer_of(files, "the tokenizer");
  }
  return schema;
}

ChatTemplate LanguageSchema::chat_template() const {
  const std::optional<std::string> source = tokenizer->chat_template();
  if (!source)
    throw InputError("this model has no chat template. Continue a text with stoker predict, or train it on chat data");
  return {*source, tokenizer->template_variables(), tokenizer->special_tokens(), "the tokenizer's chat template"};
}

std::vector<int32_t> LanguageSchema::encode_start(std::string_view text) const {
  std::vector<int32_t> ids = tokenizer->encode(text);
  if (const std::optional<int32_t> bos = tokenizer->bos(); bos && tokenizer->adds_bos()) ids.insert(ids.begin(), *bos);
  return ids;
}

std::string LanguageSchema::fingerprint() const { return sha256_of_text(dump(json())); }

Json LanguageSchema::json() const {
  return {{"kind", "language"},
          {"samples", samples},
          {"max_length", max_length},
          {"tokenizer", tokenizer->files(max_length)}};
}

LanguageSchema LanguageSchema::from(const Json& schema) {
  if (!describes(schema)) {
    throw OptionError("",
                      "is for a language model, which needs the data chat, preferences or text_corpus, and a byte-pair "
                      "tokenizer from init.from or data.vocab");
  }
  return {tokenizer_of(schema.at("tokenizer"), "the saved tokenizer"), schema.at("max_length"), schema.at("samples")};
}

}  // namespace stoker
#include "stoker/data/text/packed_corpus.h"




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
#include "stoker/data/text/pair_batch.h"



#include "stoker/config/registry.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/formats/base64.h"
#include "stoker/kernels/ops.h"

namespace stoker {
namespace {

constexpr int64_t kMaxVocabularyBytes = 50'000'000;

/// Returns one member of each pair as a padded matrix of `Element`, and the lengths.
template <class Element, class Row>
std::pair<at::Tensor, at::Tensor> padded(std::span<const TokenPair> pairs, Row TokenPair::* member) {
  std::vector<int64_t> lengths;
  for (const TokenPair& pair : pairs) lengths.push_back(std::ssize(pair.*member));
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  const at::Tensor matrix = at::zeros({std::ssize(pairs), longest}, c10::CppTypeToScalarType<Element>::value);
  for (int64_t i = 0; const TokenPair& pair : pairs)
    std::ranges::copy(pair.*member, static_cast<Element*>(matrix.data_ptr()) + longest * i++);
  return {matrix, at::tensor(lengths, at::kLong)};
}

/// Returns the `source` or `target` tokens of all pairs, one pair after another.
at::Tensor unpadded(const Batch& batch, const std::string& side) {
  const at::Tensor& ids = batch.on_host(side);
  return ids.masked_select(at::arange(ids.size(1), at::kLong) < batch.on_host(side + "_lengths").unsqueeze(1));
}

}  // namespace

Json PairSchema::json() const {
  return {{"kind", "pairs"},
          {"max_length", max_length},
          {"bleu_tokenizer", Codec<BleuTokenizer>::write(bleu_tokenizer, {}).text},
          {"vocabulary", to_base64(vocabulary->model())}};
}

PairSchema PairSchema::from(const Json& schema) {
  if (!describes(schema))
    throw OptionError("", "needs sentence pairs, which the data is not; use data.type=parallel_text");
  PairSchema pairs{
      std::make_shared<SentencePiece>(from_base64(schema.at("vocabulary").get<std::string>()), "the saved vocabulary"),
      schema.at("max_length")};
  Codec<BleuTokenizer>::read({Value::scalar(schema.value("bleu_tokenizer", "13a")), "bleu_tokenizer"}, {},
                             pairs.bleu_tokenizer);
  return pairs;
}

std::shared_ptr<const SentencePiece> load_sentence_piece(const fs::path& file) {
  return std::make_shared<SentencePiece>(read_file(file, kMaxVocabularyBytes), file);
}

Batch collate(std::span<const TokenPair> pairs) {
  const auto [source, source_lengths] = padded<int64_t>(pairs, &TokenPair::source);
  const auto [target, target_lengths] = padded<int64_t>(pairs, &TokenPair::target);
  std::vector<int64_t> words;
  for (const TokenPair& pair : pairs) words.push_back(static_cast<int64_t>(count_words(pair.reference)));
  return {{{"source", source},
           {"source_lengths", source_lengths},
           {"target", target},
           {"target_lengths", target_lengths},
           {"words", at::tensor(words, at::kLong)},
           {"references", padded<uint8_t>(pairs, &TokenPair::reference).first}}};
}

PackedPairs PackedPairs::from(const Batch& batch, double label_smoothing) {
  const at::Tensor source = unpadded(batch, "source");
  const at::Tensor labels = unpadded(batch, "target");
  const at::Tensor target = labels.roll(1);  // Every sentence ends with the token that the next one is to start with.
  const bool needs_filler = !batch.is_for_gpu && (filler_rows(source.numel()) > 0 || filler_rows(target.numel()) > 0);
  const auto packed = [&](const at::Tensor& ids, const char* lengths) {
    const at::Tensor offsets = at::constant_pad_nd(batch.on_host(lengths).cumsum(0), {1, 0});
    if (!needs_filler) return std::pair(ids, offsets);
    const int64_t filler = 1 + filler_rows(ids.numel() + 1);  // The filling pair needs both sides.
    return std::pair(at::constant_pad_nd(ids, {0, filler}), at::constant_pad_nd(offsets, {0, 1}, ids.numel() + filler));
  };
  PackedPairs pairs{.label_smoothing = label_smoothing};
  std::tie(pairs.source, pairs.source_offsets) = packed(source, "source_lengths");
  std::tie(pairs.target, pairs.target_offsets) = packed(target, "target_lengths");
  pairs.labels = at::constant_pad_nd(labels, {0, pairs.target.numel() - labels.numel()}, kernels::kNoLabel);
  return pairs;
}

}  // namespace stoker
#include "stoker/data/text/pair_corpus.h"

#include <fmt/ranges.h>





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
#include "stoker/data/text/parallel_text.h"


#include <cstring>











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





#include "stoker/formats/location.h"

namespace stoker {
namespace {

/// Increase this whenever the same files and settings would give different rows.
constexpr int kCacheVersion = 2;
constexpr auto kValuesFile = "values.bin";
constexpr auto kEndsFile = "ends.bin";
constexpr auto kAboutFile = "about.json";

class BufferedFile {
 public:
  explicit BufferedFile(const fs::path& path) : file_(File::create(path)) {}

  template <class T>
  void write(std::span<const T> values) {
    buffer_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    if (buffer_.size() > (1 << 20)) flush();
  }

  /// Flushes the file to disk and returns its checksum.
  std::string finish() {
    flush();
    file_.sync();
    return checksum_.hex();
  }

 private:
  void flush() {
    checksum_.add(buffer_);
    file_.write(buffer_);
    buffer_.clear();
  }

  File file_;
  std::string buffer_;
  Crc32c checksum_;
};

void build_row_cache(const fs::path& folder, const std::string& key, const RowCache::Fill& fill) {
  Staged staged(folder);
  make_folder(staged.path());
  BufferedFile values(staged.path() / kValuesFile);
  BufferedFile ends(staged.path() / kEndsFile);
  int64_t count = 0;

  const Json facts = fill([&](std::span<const int32_t> row) {
    values.write(row);
    count += std::ssize(row);
    ends.write(std::span<const int64_t>(&count, 1));
  });
  std::string checksum = values.finish();
  checksum += ends.finish();
  write_file_atomically(staged.path() / kAboutFile, dump({{"key", key}, {"checksum", checksum}, {"facts", facts}}));
  staged.publish();
}

/// Returns whether `folder` holds undamaged rows for `key`.
bool has_valid_rows(const fs::path& folder, const std::string& key) {
  if (!fs::exists(folder / kAboutFile)) return false;
  const Json about = parse_json(read_file(folder / kAboutFile, 1'000'000));
  return about.is_object() && about.value("key", Json()) == key && fs::exists(folder / kValuesFile) &&
         fs::exists(folder / kEndsFile) &&
         about.value("checksum", Json()) == crc32c_of(folder / kValuesFile).hex() + crc32c_of(folder / kEndsFile).hex();
}

/// Returns the folder with the rows, and builds it if necessary. The folder's name depends on the files' paths and the
/// key on their contents, so the rows of a changed file replace its old ones.
fs::path find_or_build_rows(const std::vector<fs::path>& files, const std::string& settings,
                            const RowCache::Fill& fill) {
  std::string names = fmt::format("{} {}", kCacheVersion, settings);
  std::string states;
  for (const fs::path& file : files) {
    names += '\0' + file.string();
    states += fmt::format("{} {} ", fs::file_size(file), crc32c_of(file).hex());
  }
  const fs::path home = cache_folder() / "rows" / sha256_of_text(names).substr(0, 24);
  const std::string key = sha256_of_text(states);
  fs::path folder = home / "rows";
  if (has_valid_rows(folder, key)) return folder;

  // Ranks start at the same time. The lock makes sure that only one of them builds the rows.
  make_folder(home);
  const File lock = File::append(home / ".lock", 0);
  while (!lock.lock(/*seconds=*/60)) log::info("waiting for another process to read {}", files.front().string());
  if (has_valid_rows(folder, key)) return folder;
  Staged::recover(home);
  log::info("reading {}{} into {}; this happens once", files.front().string(),
            files.size() == 1 ? "" : fmt::format(" and {} more", files.size() - 1), home.parent_path().string());
  build_row_cache(folder, key, fill);
  return folder;
}

}  // namespace

RowCache::RowCache(const std::vector<fs::path>& files, const std::string& settings, const Fill& fill)
    : folder_(find_or_build_rows(files, settings, fill)),
      about_(read_json_object(folder_ / kAboutFile)),
      values_(folder_ / kValuesFile),
      ends_(folder_ / kEndsFile) {}

std::span<const int32_t> RowCache::operator[](int64_t row) const {
  const auto ends = ends_.as<size_t>();
  const size_t begin = row == 0 ? 0 : ends[static_cast<size_t>(row) - 1];
  return values_.as<int32_t>().subspan(begin, ends[static_cast<size_t>(row)] - begin);
}

}  // namespace stoker
#include "stoker/data/text/schema_tokenizer.h"



#include "stoker/data/text/text_schema.h"

namespace stoker {

std::shared_ptr<const Tokenizer> tokenizer_in(const Json& schema) {
  if (TextSchema::describes(schema)) return TextSchema::from(schema).tokenizer;
  if (LanguageSchema::describes(schema)) return LanguageSchema::from(schema).tokenizer;
  return PairSchema::describes(schema) ? PairSchema::from(schema).vocabulary : nullptr;
}

}  // namespace stoker




namespace stoker {

std::vector<int32_t> token::ids_of(std::span<const int32_t> tokens) {
  std::vector<int32_t> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), id_of);
  return ids;
}

Batch SequenceSamples::load(std::span<const Slot> slots) const {
  std::vector<int64_t> lengths;
  for (const Slot& slot : slots) lengths.push_back(std::ssize(rows_[slot.index]));
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  const at::Tensor tokens = at::zeros({std::ssize(slots), longest}, at::kInt);
  for (int64_t i = 0; const Slot& slot : slots)
    std::ranges::copy(rows_[slot.index], tokens.data_ptr<int32_t>() + longest * i++);
  return {{{"tokens", tokens}, {"lengths", at::tensor(lengths)}}};
}

Json SequenceSamples::preview(int64_t index) const {
  const std::vector<std::string> spellings = tokenizer_->tokens();
  std::string text;
  bool is_in_scored = false;
  for (const int32_t one : rows_[index]) {
    if (std::exchange(is_in_scored, token::is_scored(one)) != is_in_scored) text += is_in_scored ? "⟦" : "⟧";
    if (token::starts_sequence(one) && !text.empty()) text += "\n\n";
    const int32_t id = token::id_of(one);
    text += tokenizer_->is_special(id) ? spellings.at(static_cast<size_t>(id)) : tokenizer_->bytes_of(id);
  }
  return {{"tokens", text + (is_in_scored ? "⟧" : "")}};
}

std::span<const int32_t> tokens_of(const Batch& batch, int64_t sample) {
  return {batch.on_host("tokens").accessor<int32_t, 2>()[sample].data(),
          static_cast<size_t>(batch.on_host("lengths").accessor<int64_t, 1>()[sample])};
}

PackedSequences PackedSequences::from(const Batch& batch) {
  std::vector<int64_t> ids;
  std::vector<int64_t> positions;
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> output_rows;
  std::vector<int64_t> labels;
  std::vector<int64_t> samples;
  const auto add_sequence = [&](std::span<const int32_t> tokens) {
    while (!tokens.empty() && !token::is_scored(tokens.back())) tokens = tokens.first(tokens.size() - 1);
    for (size_t next = 1; next < tokens.size(); ++next) {
      if (token::is_scored(tokens[next])) {
        output_rows.push_back(std::ssize(ids));
        labels.push_back(token::id_of(tokens[next]));
      }
      positions.push_back(std::ssize(ids) - offsets.back());
      ids.push_back(token::id_of(tokens[next - 1]));
    }
    if (std::ssize(ids) > offsets.back()) offsets.push_back(std::ssize(ids));
  };
  for (int64_t sample = 0; sample < batch.size(); ++sample) {
    const std::span<const int32_t> tokens = tokens_of(batch, sample);
    for (auto first = tokens.begin(); first != tokens.end();) {
      const auto end = std::find_if(first + 1, tokens.end(), token::starts_sequence);
      add_sequence({std::exchange(first, end), end});
    }
    samples.resize(offsets.size() - 1, sample);
  }
  // On a GPU, gathering the shared rows would cost more than they save.
  return {at::tensor(ids),
          at::tensor(positions),
          at::tensor(offsets),
          at::tensor(output_rows),
          at::tensor(labels),
          at::tensor(samples),
          /*compares_with_reference=*/false,
          /*may_share_rows=*/!batch.is_for_gpu};
}

PackedSequences PackedSequences::from(const Tensors& tensors) {
  const auto flags = tensors.at(6).accessor<int64_t, 1>();
  return {tensors[0], tensors[1], tensors[2], tensors[3], tensors[4], tensors[5], flags[0] != 0, flags[1] != 0};
}

Tensors PackedSequences::tensors() const {
  return {ids,
          positions,
          offsets,
          output_rows,
          labels,
          samples,
          at::tensor({compares_with_reference ? 1 : 0, may_share_rows ? 1 : 0}, at::kLong)};
}

}  // namespace stoker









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

  void add_line(const std::string& line) {
    if (trim(line).empty()) end_document();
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

  int64_t all_tokens = 0;
  int64_t unknown_tokens = 0;

 private:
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
              for (const fs::path& file : files) {
                for (LineReader lines(file, options.encoding); const auto line = lines.next();) cutter.add_line(*line);
                cutter.end_document();
              }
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
  const WordPiece& tokenizer() const { return *schema_.tokenizer; }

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




#include "stoker/data/dataset.h"

namespace stoker {

Json TextSchema::json() const {
  const std::optional<bool> strip_accents = tokenizer->settings().strip_accents;
  return {{"kind", "text"},
          {"max_length", max_length},
          {"segments", segments},
          {"classes", classes},
          {"class_counts", class_counts},
          {"lowercase", tokenizer->normalization().lowercase},
          {"strip_accents", strip_accents ? Json(*strip_accents) : Json()},
          {"split_chinese", tokenizer->settings().split_chinese},
          {"added_tokens", tokenizer->settings().added},
          {"vocabulary", tokenizer->vocabulary()}};
}

TextSchema TextSchema::from(const Json& schema) {
  if (!describes(schema))
    throw OptionError(
        "", "is for text, but the data is not text. Change one of them, or init.from if it chooses the model");
  WordPiece::Settings settings{.lowercase = schema.at("lowercase").get<bool>(),
                               .split_chinese = schema.value("split_chinese", true),
                               .added = schema.value("added_tokens", std::vector<WordPiece::AddedToken>())};
  if (const Json strips = schema.value("strip_accents", Json()); !strips.is_null())
    settings.strip_accents = strips.get<bool>();
  return {std::make_shared<WordPiece>(schema.at("vocabulary"), settings, "the saved vocabulary"),
          schema.at("max_length"),
          schema.at("segments"),
          schema.at("classes"),
          schema.at("class_counts"),
          !began_in_format_1(schema)};
}

std::vector<int32_t> TextSchema::encode(std::string_view text) const {
  return tokenizer->encode(uses_nfc ? to_nfc(text) : std::string(text));
}

}  // namespace stoker
#include "stoker/data/text/text_source.h"




#include "stoker/text/tokenizer_files.h"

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

void SplitFileOptions::describe(Fields& fields) {
  fields.add("train", train, "The training data: files, folders or patterns, plain or gzip").required().may_change();
  fields.add("eval", eval, "The data to evaluate on during training: files, folders or patterns, plain or gzip")
      .may_change();
  fields.add("test", test, "The data for stoker eval --split test: files, folders or patterns, plain or gzip")
      .may_change();
  splits.describe(fields);
}

std::shared_ptr<const WordPiece> TextSetOptions::tokenizer(const DataSource::Context& context) const {
  const bool is_saved = TextSchema::describes(context.saved);
  // A resumed run no longer needs the `vocab` file. If the file still exists, it must not have changed.
  const bool reads_vocab = vocab && (!is_saved || (fs::exists(vocab->text) && !began_in_format_1(context.saved)));
  std::shared_ptr<const WordPiece> given = reads_vocab ? load_tokenizer(*vocab, lowercase) : nullptr;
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
  std::shared_ptr<const WordPiece> inherited = TextSchema::from(origin).tokenizer;
  if (given && given->tokens() != inherited->tokens())
    throw OptionError(
        "vocab",
        "has other tokens than the run was trained with; restore it, or start anew with --fresh or another --out");
  return inherited;
}

std::shared_ptr<const SplitPart> SplitFileOptions::read_split(Split split, const Reader& read) const {
  const auto index = static_cast<size_t>(split);
  const std::vector<fs::path>& places = *std::array{&train, &eval, &test}.at(index);
  const std::string key = names_of(split)[index];
  if (places.empty() && split == Split::kTrain) throw OptionError(key, "must name at least one file");
  std::shared_ptr<const SplitPart> samples = places.empty() ? nullptr : read(find_files(places, key));
  if (samples && samples->size() == 0)
    throw OptionError(key, "must hold samples; {} has none", places.front().string());
  return samples;
}

std::shared_ptr<const SplitPart> SplitFileOptions::read_training(const Reader& read,
                                                                 const DataSource::Context& context) const {
  if (context.skips_training) return nullptr;
  return read_split(Split::kTrain, [&](const std::vector<fs::path>& files) {
    return read(without_other_splits(files, find_files(eval, "eval"), find_files(test, "test"), context));
  });
}

SplitParts SplitFileOptions::read_parts(const Reader& read, const DataSource::Context& context) const {
  SplitParts parts{read_training(read, context), read_split(Split::kEval, read)};
  if (auto samples = read_split(Split::kTest, read)) parts.read_test = [samples] { return samples; };
  return parts;
}

std::unique_ptr<DataSource> TextSetOptions::make_source(const TextSchema& schema, const Reader& read,
                                                        const DataSource::Context& context) const {
  const SplitParts parts = read_parts(read, context);
  return make_split_source(schema.json(), parts, splits, context);
}

void describe_encoding(Fields& fields, Encoding& encoding) {
  fields.add("encoding", encoding, "The encoding of the text files, unless a file starts with a byte-order mark")
      .may_change();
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





#include "stoker/data/classes.h"





namespace stoker {
namespace {

/// The rows of one split's files. The cells of a row are its texts, followed by its label.
struct LabelledRows {
  std::vector<TableRow> all;
  LabelCounts labels;
  fs::path first_file;

  LabelledRows(const std::vector<fs::path>& files, const TextTableOptions& options, TableRequest::Rules rules)
      : first_file(files.front()) {
    TableRequest request{.columns = options.text, .encoding = options.encoding, .rules = rules};
    request.columns.push_back(options.label);
    for (const fs::path& file : files) {
      const size_t first_row = all.size();
      read_table(file, request, [&](TableRow row) {
        LabelCount& count = labels[row.cells.back()];
        if (count.samples++ == 0) count.first_place = fmt::format("{}:{}", file.string(), row.line);
        count.may_be_heading |= all.size() == first_row && numbered_column(options.label);
        all.push_back(std::move(row));
      });
    }
  }

  void refuse_empty_labels(const std::string& column) const {
    for (const auto& [label, count] : labels) {
      if (visible_form(label).empty())
        throw InputError("{}: {} is empty; fill it in, or remove the row", count.first_place, column);
    }
  }
};

class TableSamples final : public TextSamples {
 public:
  TableSamples(LabelledRows rows, const TextSchema& schema, const TextTableOptions& options) : labels_{schema.classes} {
    rows.refuse_empty_labels(options.label);
    const ClassList classes(schema.classes);
    std::map<std::string, int64_t> numbers;
    for (const auto& [label, count] : rows.labels) {
      const std::optional<int64_t> number = classes.find(label);
      if (!number) {
        throw InputError("{}: the label {} is not {}; {}", count.first_place, label,
                         options.classes.empty() ? "in the training data" : "in data.classes",
                         suggest(label, schema.classes));
      }
      numbers[label] = *number;
    }
    rows_ = std::move(rows.all);
    for (const TableRow& row : rows_) add_sample(row, numbers.at(row.cells.back()), schema);
    check_texts(rows.first_file, schema, options.text);
  }

  int64_t size() const override { return std::ssize(samples_); }
  TokenSample get(const Slot& slot) const override { return samples_[static_cast<size_t>(slot.index)]; }
  std::string fingerprint() const override { return checksum_.hex(); }
  Labels labels() const override { return labels_; }

  Json preview(int64_t index) const override {
    const std::vector<std::string>& cells = rows_[static_cast<size_t>(index)].cells;
    return {{"text", fmt::format("{:.400}", fmt::format("{}", fmt::join(cells.begin(), cells.end() - 1, " | ")))}};
  }

 private:
  void add_sample(const TableRow& row, int64_t label, const TextSchema& schema) {
    std::vector<std::vector<int32_t>> texts;
    for (const std::string& text : std::span(row.cells).first(row.cells.size() - 1)) {
      const std::vector<int32_t>& ids = texts.emplace_back(schema.encode(text));
      empty_texts_.at(texts.size() - 1) += ids.empty() ? 1 : 0;
      tokens_ += std::ssize(ids);
      unknown_tokens_ += std::ranges::count(ids, schema.tokenizer->special().unknown);
    }
    TokenSample& sample = samples_.emplace_back(TokenSample::of(texts, *schema.tokenizer, schema.max_length));
    sample.label = labels_.of_samples.emplace_back(label);
    checksum_.add({reinterpret_cast<const char*>(sample.ids.data()), sizeof(int32_t) * sample.ids.size()})
        .add(schema.classes[static_cast<size_t>(label)]);
  }

  void check_texts(const fs::path& file, const TextSchema& schema, const std::vector<std::string>& columns) const {
    for (size_t i = 0; i < columns.size(); ++i) {
      const int64_t empty = empty_texts_.at(i);
      const std::string message = fmt::format("{}: {} is empty in {} of the {} rows", file.string(), columns[i],
                                              format_count(empty), format_count(size()));
      // A second text, such as a title, may often be absent.
      if (empty > 0 && (columns.size() == 1 ? 2 * empty > size() : empty == size()))
        throw InputError("{}; set data.text to the column that holds the text", message);
      if (empty > 0) log::info("{}", message);
    }
    refuse_unknown_text(tokens_, unknown_tokens_, file);
    if (const auto cut = std::ranges::count(samples_, true, &TokenSample::is_cut); cut > 0)
      log::warn("{} of the {} rows of {} are cut to data.max_length, {} tokens", cut, size(), file.string(),
                schema.max_length);
  }

  std::vector<TableRow> rows_;
  std::vector<TokenSample> samples_;
  Labels labels_;
  Crc32c checksum_;
  std::array<int64_t, 2> empty_texts_{};
  int64_t tokens_ = 0;
  int64_t unknown_tokens_ = 0;
};

/// Reads the test split. Throws `Unlabelled` for a competition's test file, which has no label column, or has the same
/// placeholder, such as -1, in every row.
std::shared_ptr<const TextSamples> read_test(const std::vector<fs::path>& files, const TextSchema& schema,
                                             const TextTableOptions& options, TableRequest::Rules rules) {
  try {
    LabelledRows rows(files, options, rules);
    if (rows.labels.size() == 1 && !ClassList(schema.classes).find(rows.labels.begin()->first))
      throw Unlabelled("{} has no labels: {} is {:?} in every row", files.front().string(), options.label,
                       rows.labels.begin()->first);
    return std::make_shared<TableSamples>(std::move(rows), schema, options);
  } catch (const MissingColumn&) {
    read_table(files.front(), {options.text, options.encoding},
               [](const TableRow& /*row*/) {});  // Throws if the text column is missing too.
    throw Unlabelled("{} has no labels: there is no column {}", files.front().string(), options.label);
  }
}

}  // namespace

void TextTableOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("text", text,
             "The column with the text, or two columns for sentence pairs. Give a name, or a number counted from 1 if "
             "the file has no heading");
  fields.add("label", label,
             "The column with the class. Give a name, or a number counted from 1 if the file has no heading");
  describe_classes(fields, classes);
  fields.add("max_length", max_length, "The maximum number of tokens in a sample; longer samples are truncated")
      .at_least(8)
      .at_most(kMaxTokens);
  describe_encoding(fields, encoding);
}

std::unique_ptr<DataSource> TextTableOptions::build(const DataSource::Context& context) const {
  if (text.empty() || text.size() > 2) throw OptionError("text", "must name one column or two; got {}", text.size());
  if (std::ranges::count(text, fold_case(label), fold_case) > 0)
    throw OptionError("label", "must be another column than data.text; both are {}", label);
  TextSchema schema{.tokenizer = tokenizer(context),
                    .max_length = max_length,
                    .segments = std::ssize(text),
                    .uses_nfc = !began_in_format_1(context.saved)};
  if (const std::optional<ClassList> known = known_classes(classes, context)) schema.classes = known->names();

  const bool reads_as_format_1 = began_in_format_1(context.saved) && !context.skips_training;
  const auto rules = reads_as_format_1 ? TableRequest::Rules::kFormat1Texts : TableRequest::Rules::kCurrent;
  const auto read = [&](const std::vector<fs::path>& files) {
    LabelledRows rows(files, *this, rules);
    if (schema.classes.empty() && !rows.all.empty()) {
      rows.refuse_empty_labels(label);
      schema.classes = classes_of_column(rows.labels, label).names();
    }
    return std::make_shared<TableSamples>(std::move(rows), schema, *this);
  };
  SplitParts parts{read_training(read, context), read_split(Split::kEval, read)};
  if (context.saved.contains("class_counts"))
    schema.class_counts = context.saved["class_counts"].get<std::vector<int64_t>>();
  if (!test.empty()) {
    parts.read_test = [options = *this, schema, rules] {
      return options.read_split(
          Split::kTest, [&](const std::vector<fs::path>& files) { return read_test(files, schema, options, rules); });
    };
  }
  return make_split_source(schema.json(), parts, splits, context);
}

}  // namespace stoker





namespace stoker {

int64_t filler_rows(int64_t count, int64_t steps) {
  const int64_t granule =
      std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))) / steps);
  return (granule - count % granule) % granule;
}

TokenSample TokenSample::of(const std::vector<std::vector<int32_t>>& texts, const WordPiece& tokenizer,
                            int64_t max_length) {
  std::array<size_t, 2> sizes{texts.front().size(), texts.size() > 1 ? texts.back().size() : 0};
  const size_t room = static_cast<size_t>(max_length) - 1 - texts.size();
  TokenSample sample{.ids = {tokenizer.special().start}, .is_cut = sizes[0] + sizes[1] > room};
  if (sample.is_cut) {
    const size_t shorter = sizes[0] > sizes[1] ? 1 : 0;
    sizes.at(shorter) = std::min(sizes.at(shorter), room / 2);
    sizes.at(1 - shorter) = room - sizes.at(shorter);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    std::copy_n(texts[i].begin(), sizes.at(i), std::back_inserter(sample.ids));
    sample.ids.push_back(tokenizer.special().separator);
    sample.segments.resize(sample.ids.size(), static_cast<int32_t>(i));
  }
  return sample;
}

Batch collate(std::span<const TokenSample> samples) {
  const int64_t count = std::ssize(samples);
  int64_t length = 0;
  int64_t slots = 0;
  for (const TokenSample& sample : samples) {
    length = std::max(length, std::ssize(sample.ids));
    slots = std::max(slots, std::ssize(sample.masked));
  }
  const at::Tensor tokens = at::zeros({2, count, length}, at::kLong);
  const at::Tensor facts = at::zeros({2, count}, at::kLong);
  const at::Tensor masked = at::zeros({2, count, slots}, at::kLong);
  const at::Tensor weights = at::zeros({count, slots}, at::kFloat);
  for (int64_t i = 0; const TokenSample& sample : samples) {
    std::ranges::copy(sample.ids, tokens.data_ptr<int64_t>() + i * length);
    std::ranges::copy(sample.segments, tokens.data_ptr<int64_t>() + (count + i) * length);
    facts.data_ptr<int64_t>()[i] = std::ssize(sample.ids);
    facts.data_ptr<int64_t>()[count + i] = sample.label;
    for (int64_t slot = i * slots; const auto& [position, id, weight] : sample.masked) {
      masked.data_ptr<int64_t>()[slot] = position;
      masked.data_ptr<int64_t>()[count * slots + slot] = id;
      weights.data_ptr<float>()[slot++] = weight;
    }
    ++i;
  }
  return {{{"ids", tokens[0]},
           {"segments", tokens[1]},
           {"lengths", facts[0]},
           {"labels", facts[1]},
           {"masked_positions", masked[0]},
           {"masked_ids", masked[1]},
           {"masked_weights", weights}}};
}

PackedTokens PackedTokens::from(const Batch& batch) {
  const at::Tensor& lengths = batch.on_host("lengths");
  const at::Tensor places = at::arange(batch.on_host("ids").size(1), at::kLong);
  const at::Tensor is_token = places < lengths.unsqueeze(1);
  const at::Tensor offsets = at::cat({at::zeros({1}, at::kLong), lengths.cumsum(0)});
  const at::Tensor starts = offsets.slice(0, 0, -1);
  const at::Tensor is_masked = batch.on_host("masked_weights") > 0;
  const auto of_masked = [&](const at::Tensor& padded) {
    const at::Tensor used = padded.masked_select(is_masked);
    return at::constant_pad_nd(used, {0, batch.is_for_gpu ? 0 : filler_rows(used.numel(), 16)});
  };
  const auto tokens = offsets[-1].item<int64_t>();
  const int64_t filler = batch.is_for_gpu ? 0 : filler_rows(tokens);
  const auto packed = [&](const at::Tensor& padded) {
    return at::constant_pad_nd(padded.masked_select(is_token), {0, filler});
  };
  return {packed(batch.on_host("ids")),
          packed(batch.on_host("segments")),
          packed(places),
          at::constant_pad_nd(offsets, {0, filler > 0 ? 1 : 0}, tokens + filler),
          at::cat({starts, of_masked(batch.on_host("masked_positions") + starts.unsqueeze(1))}),
          of_masked(batch.on_host("masked_ids")),
          of_masked(batch.on_host("masked_weights"))};
}

}  // namespace stoker
