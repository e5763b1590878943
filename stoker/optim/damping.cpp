#include "stoker/optim/damping.h"

#include "stoker/base/text.h"
#include "stoker/optim/schedules.h"

namespace stoker {
namespace {

void rename_key(Value& map, std::string_view from, const std::string& to) {
  for (Value& entry : map.items) {
    if (entry.key == from) entry.key = to;
  }
}

}  // namespace

std::unique_ptr<Schedule> Damping::build(Schedule::Context run) const {
  run.lr = start;
  return schedule ? schedule->build(run) : nullptr;
}

void Codec<Damping>::read(const Source& source, const Registry& registry, Damping& target) {
  // When a number overrides a schedule, it arrives here as the schedule's `type`.
  if (const Source type = source.at("type"); parse_number(type.value.text)) {
    read({type.value, source.key}, registry, target);
    return;
  }
  const Source start = source.value.is_map() ? source.at("start") : source;
  target = {parse_number(start.value.text).value_or(0)};
  if (target.start <= 0)
    detail::fail_expected(start, source.value.is_map() ? "a number above 0" : expected() + ", above 0");
  if (!source.value.is_map()) return;

  if (parse_number(source.at("end").value.text) > target.start)
    detail::fail_expected(source.at("end"), "at most the start");
  Source rest = source;
  rest.value.erase("start");
  rename_key(rest.value, "end", "end_lr");
  Codec<Choice<Schedule>>::read(rest, registry, target.schedule.emplace());
  if (target.schedule->name() == PlateauScheduleOptions::kName)
    source.at("type").fail("cannot be plateau, which follows evaluations; choose a schedule of steps");
}

Value Codec<Damping>::write(const Damping& damping, Selection selection) {
  Value start = Codec<double>::write(damping.start, selection);
  if (!damping.schedule) return start;
  Value map = Codec<Choice<Schedule>>::write(*damping.schedule, selection);
  if (map.is_scalar()) map = nest("type", map);
  rename_key(map, "end_lr", "end");
  map.set("start", start);
  return map;
}

}  // namespace stoker
