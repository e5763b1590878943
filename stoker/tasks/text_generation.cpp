#include "stoker/tasks/text_generation.h"

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/data/text/conversations.h"
#include "stoker/data/text/sequence_batch.h"

namespace stoker {
namespace {

constexpr size_t kPromptsAtOnce = 16;
constexpr int64_t kPredictedTokens = 256;
constexpr int64_t kChatTokens = 1024;
constexpr int64_t kExampleTokens = 48;
constexpr size_t kExamplePromptTokens = 16;  // For a window of a corpus.

Random draws_for(const PredictOptions& options, int64_t number) {
  return Random(static_cast<uint64_t>(options.seed.value_or(0))).fork("generation").fork(number);
}

std::vector<ChatMessage> messages_of(const Query& query) {
  if (query.conversation.is_null()) return {{"user", query.text}};
  const conversations::Messages messages = conversations::question(query.conversation);
  return {messages.begin(), messages.end()};
}

void check_room(const Model& model, const std::vector<int32_t>& prompt) {
  if (std::ssize(prompt) < model.max_positions) return;
  throw InputError("the prompt has {} tokens, and the model takes {} together with its answer; shorten it",
                   prompt.size(), model.max_positions.value_or(0));
}

}  // namespace

void TextGeneration::describe_examples(Fields& fields, int64_t& examples) {
  fields
      .add("examples", examples,
           "How many samples the model answers in each evaluation, for the report. 0 turns this off")
      .at_least(0)
      .at_most(kPromptsAtOnce)
      .may_change();
}

TextGeneration::TextGeneration(LanguageSchema schema, int64_t examples)
    : schema_(std::move(schema)), examples_(examples) {
  if (schema_.samples != LanguageSchema::Samples::kText) template_ = schema_.chat_template();
}

Json TextGeneration::write_examples(const Model& model, const BlockRunner& runner, const Dataset& dataset) const {
  std::vector<Prompt> prompts;
  std::vector<std::vector<int32_t>> references;
  for (int64_t i = 0; i < std::min(examples_, dataset.size()); ++i) {
    const Batch batch = dataset.load(std::array{Slot{i, Random(0)}});
    std::span<const int32_t> tokens = tokens_of(batch, 0);
    while (tokens.size() > 1 && token::starts_sequence(tokens[1])) tokens = tokens.subspan(1);
    auto start = std::ranges::find_if(tokens, token::is_scored);
    const auto end = std::find_if_not(start, tokens.end(), token::is_scored);
    if (!template_) start += std::min<ptrdiff_t>(kExamplePromptTokens, (end - start) / 2);
    prompts.push_back({token::ids_of({tokens.begin(), start})});
    references.push_back(token::ids_of({start, template_ ? end : std::min(end, start + kExampleTokens)}));
  }
  Json examples = Json::array();
  for (const Completion& completion :
       stoker::complete(model, runner, prompts, completion_options({}, kExampleTokens))) {
    const std::vector<int32_t>& prompt = prompts[examples.size()].ids;
    examples.push_back({{"prompt", fmt::format("{:.1000}", without_template(schema_.tokenizer->decode(prompt)))},
                        {"answer", decode_after(prompt, completion.ids) + (completion.has_stopped ? "" : " …")},
                        {"reference", fmt::format("{:.1000}", decode_after(prompt, references[examples.size()]))}});
  }
  return examples;
}

std::vector<Json> TextGeneration::predict(const Model& model, std::span<const Query> queries,
                                          const PredictOptions& options) const {
  if (options.top_k > 1 || options.beam || options.length_penalty)
    throw InputError(
        "--top-k, --beam and --length-penalty are not for language models, which take --temperature and --top-p");
  if (options.system && !template_) throw InputError("--system needs a model that was trained on conversations");
  std::vector<Json> answers(queries.size());
  for (size_t next = 0; next < queries.size();) {
    std::vector<Prompt> prompts;
    std::vector<size_t> answered;  // The query of each prompt.
    for (; next < queries.size() && prompts.size() < kPromptsAtOnce; ++next) {
      try {
        prompts.push_back({encode_query(model, queries[next], options), draws_for(options, queries[next].number)});
        answered.push_back(next);
      } catch (const InputError& error) {
        answers[next] = {{"error", fmt::format("{}: {}", queries[next].place, error.what())}};
      }
    }
    if (prompts.empty()) break;
    const std::vector<Completion> completions =
        stoker::complete(model, model.local_runner(), prompts, completion_options(options, kPredictedTokens));
    for (size_t i = 0; i < prompts.size(); ++i) {
      const Completion& completion = completions[i];
      if (template_ && !completion.has_stopped && !options.max_tokens)
        log::warn("{}: the answer is cut off after {} tokens; see --max-tokens", queries[answered[i]].place,
                  completion.ids.size());
      answers[answered[i]] = {{"text", decode_after(prompts[i].ids, completion.ids)},
                              {"tokens", completion.ids.size()},
                              {"stopped", completion.has_stopped}};
    }
  }
  return answers;
}

std::string TextGeneration::reply(const Model& model, std::vector<ChatMessage>& messages, const PredictOptions& options,
                                  const std::function<void(std::string_view)>& stream) const {
  const ChatTemplate chat = template_ ? *template_ : schema_.chat_template();
  if (messages.empty()) return "";
  CompletionOptions completing = completion_options(options, kChatTokens);
  const int64_t positions = model.max_positions.value_or(0);
  std::vector<int32_t> prompt = encode_prompt(chat, messages, options);
  while (messages.size() > 2 && std::ssize(prompt) + std::min(completing.max_tokens, positions / 4) > positions) {
    log::info("the conversation is too long for the model, so it forgets the oldest turn");
    messages.erase(messages.begin(), messages.begin() + 2);
    prompt = encode_prompt(chat, messages, options);
  }
  check_room(model, prompt);

  size_t streamed = 0;
  const auto catch_up = [&](const std::string& text) {
    if (text.size() > streamed) stream(std::string_view(text).substr(std::exchange(streamed, text.size())));
  };
  completing.on_token = [&](const Completion& completion) {
    // A character may be split over several tokens, and is decoded as U+FFFD until it is whole.
    if (const std::string text = decode_after(prompt, completion.ids); !text.ends_with("\uFFFD")) catch_up(text);
  };
  const Completion completion = stoker::complete(model, model.local_runner(),
                                                 {{prompt, draws_for(options, std::ssize(messages) / 2)}}, completing)
                                    .front();
  std::string answer = decode_after(prompt, completion.ids);
  catch_up(answer);
  if (!completion.has_stopped) stream(" …");
  return answer;
}

CompletionOptions TextGeneration::completion_options(const PredictOptions& options, int64_t usual_max_tokens) const {
  if (options.top_p && options.temperature == 0.0) throw InputError("--top-p needs a --temperature above 0");
  return {options.max_tokens.value_or(usual_max_tokens),
          {options.temperature.value_or(options.top_p ? 1 : 0), options.top_p.value_or(1)},
          schema_.tokenizer->stop_ids(),
          schema_.tokenizer->size()};
}

std::vector<int32_t> TextGeneration::encode_query(const Model& model, const Query& query,
                                                  const PredictOptions& options) const {
  const std::vector<ChatMessage> messages = messages_of(query);
  std::vector<int32_t> ids =
      template_ ? encode_prompt(*template_, messages, options) : schema_.encode_start(messages.back().content);
  if (ids.empty()) ids = {schema_.tokenizer->bos().value_or(schema_.tokenizer->eos().value_or(0))};
  check_room(model, ids);
  return ids;
}

std::vector<int32_t> TextGeneration::encode_prompt(const ChatTemplate& chat, std::vector<ChatMessage> messages,
                                                   const PredictOptions& options) const {
  if (options.system && messages.front().role != "system")
    messages.insert(messages.begin(), {"system", *options.system});
  const ChatTemplate::Rendered rendered = chat.render(messages, /*add_generation_prompt=*/true);
  return schema_.tokenizer->encode_with_special(rendered.text, rendered.literal).ids;
}

std::string TextGeneration::decode_after(const std::vector<int32_t>& prompt, const std::vector<int32_t>& ids) const {
  const Bpe& tokenizer = *schema_.tokenizer;
  if (template_) {
    // Some templates leave it to the model to write the space after "Assistant:".
    const std::string answer = tokenizer.decode(ids);
    return answer.substr(answer.starts_with(' ') ? 1 : 0);
  }
  // Some tokenizers drop the space at the start of a text, so the prompt is decoded too.
  std::vector<int32_t> all = prompt;
  all.insert(all.end(), ids.begin(), ids.end());
  const std::string whole = tokenizer.decode(all);
  const std::string start = tokenizer.decode(prompt);
  return whole.starts_with(start) ? whole.substr(start.size()) : tokenizer.decode(ids);
}

std::string TextGeneration::without_template(std::string text) const {
  if (!template_) return text;
  const std::string marker = "\x01";
  const std::string frame = schema_.tokenizer->decode(encode_prompt(*template_, {{"user", marker}}, {}));
  const size_t place = frame.find(marker);
  if (place == std::string::npos) return text;
  if (const std::string after = frame.substr(place + 1); text.ends_with(after)) text.resize(text.size() - after.size());
  return text.substr(text.starts_with(frame.substr(0, place)) ? place : 0);
}

}  // namespace stoker
