#include "stoker/formats/events.h"

#include <algorithm>
#include <chrono>

#include "events.pb.h"
#include "stoker/formats/tfrecord.h"

namespace stoker::events {
namespace {

/// Sets the event's time and step, and wraps it in a TFRecord.
std::string to_record(Event event, int64_t step) {
  event.set_wall_time(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  event.set_step(step);
  return tfrecord::frame(event.SerializeAsString());
}

}  // namespace

std::string header(int64_t first_step) {
  Event version;
  version.set_file_version("brain.Event:2");
  Event start;
  start.mutable_session_log()->set_status(SessionLog::START);
  return to_record(std::move(version), 0) + to_record(std::move(start), first_step);
}

std::string scalars(int64_t step, const std::vector<std::pair<std::string, double>>& values) {
  Event event;
  for (const auto& [tag, number] : values) {
    Summary::Value* value = event.mutable_summary()->add_value();
    value->set_tag(tag);
    value->set_simple_value(static_cast<float>(number));
  }
  return to_record(std::move(event), step);
}

std::string text(int64_t step, const std::string& tag, const std::vector<std::string>& lines) {
  std::string code_block;
  for (std::string line : lines) {
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
    code_block += "    " + line + "\n";
  }
  Event event;
  Summary::Value* value = event.mutable_summary()->add_value();
  value->set_tag(tag);
  value->mutable_metadata()->mutable_plugin_data()->set_plugin_name("text");
  value->mutable_tensor()->set_dtype(Tensor::STRING);
  value->mutable_tensor()->add_string_val(code_block);
  return to_record(std::move(event), step);
}

}  // namespace stoker::events
