#include "stoker/formats/events.h"

#include <chrono>

#include "events.pb.h"
#include "stoker/formats/tfrecord.h"

namespace stoker::events {
namespace {

/// Stamps the event and frames it as a TFRecord.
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

}  // namespace stoker::events
