#include "stoker/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "stoker/base/process.h"
#include "stoker/base/terminal.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/base/wrap.h"

namespace stoker::log {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

struct Output {
  std::mutex mutex;
  bool muted = false;
  std::string status;
  std::optional<std::vector<std::string>> backlog;
  std::unique_ptr<spdlog::logger> file;
};

Output& output() {
  static Output instance;
  return instance;
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

void write(Level level, std::string_view message) {
  Output& out = output();
  const std::string line = fmt::format("{}{}", level == Level::kWarning ? "warning: " : "", printable(message));
  const std::string shown = level == Level::kFileOnly ? "" : wrap(line, terminal_columns());
  const std::scoped_lock lock(out.mutex);
  if (out.muted) return;
  if (out.file) out.file->info(line);
  if (out.backlog) out.backlog->push_back(line);
  if (level != Level::kFileOnly) {
    print(fmt::format("{}{}\n{}", out.status.empty() ? "" : kEraseLine, shown, out.status));
  }
}

void set_muted(bool muted) {
  const std::scoped_lock lock(output().mutex);
  output().muted = muted;
}

int terminal_columns() {
  if (const auto relayed = parse_number(environment_variable(kColumnsVariable))) return static_cast<int>(*relayed);
  return terminal_width(STDERR_FILENO);
}

void set_status(std::string line) {
  if (!is_interactive()) return;
  line = truncate_line(printable(line), terminal_columns() - 1);  // A line that wraps cannot be redrawn.
  Output& out = output();
  const std::scoped_lock lock(out.mutex);
  if (out.muted) return;
  out.status = std::move(line);
  print(fmt::format("{}{}", kEraseLine, out.status));
}

FileCopy::FileCopy() {
  const std::scoped_lock lock(output().mutex);
  output().backlog.emplace();
}

void FileCopy::open(const std::filesystem::path& path) {  // NOLINT(readability-convert-member-functions-to-static)
  auto file = std::make_unique<spdlog::logger>("stoker", std::make_shared<spdlog::sinks::basic_file_sink_st>(path));
  file->set_pattern("%Y-%m-%d %H:%M:%S  %v");
  file->flush_on(spdlog::level::info);
  // Write errors are ignored here. The code that writes results reports a full disk, and can stop the run.
  file->set_error_handler([](const std::string& /*reason*/) {});
  const std::scoped_lock lock(output().mutex);
  for (const std::string& line : std::exchange(output().backlog, {}).value_or(std::vector<std::string>()))
    file->info(line);
  output().file = std::move(file);
}

FileCopy::~FileCopy() {
  const std::scoped_lock lock(output().mutex);
  output().backlog.reset();
  output().file.reset();
}

}  // namespace stoker::log
