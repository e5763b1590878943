#pragma once

#include "stoker/data/text/text_source.h"

namespace stoker {

/// The options that the data sets of conversations have in common.
struct ConversationSetOptions : SplitFileOptions {
  std::optional<Location> vocab;
  std::optional<std::string> prompt;
  int64_t max_length = 1024;
  Encoding encoding = Encoding::of_data();

  void describe(Fields& fields);
};

struct ChatOptions : ConversationSetOptions {
  static constexpr auto kName = "chat";
  static constexpr auto kHelp =
      "Conversations in a JSON, CSV or Parquet table, written with the model's chat template. Only answers are scored";

  std::optional<std::string> completion;

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

struct PreferencesOptions : ConversationSetOptions {
  static constexpr auto kName = "preferences";
  static constexpr auto kHelp =
      "Prompts that each have a chosen and a rejected answer, in a JSON, CSV or Parquet table";

  std::string chosen = "chosen";
  std::string rejected = "rejected";

  void describe(Fields& fields);
  std::unique_ptr<DataSource> build(const DataSource::Context& context) const;
};

}  // namespace stoker
