#include "stoker/trainer/hook_list.h"

#include <algorithm>
#include <map>

#include "stoker/hooks/default_hooks.h"

namespace stoker {

HookList::HookList(const Recipe& recipe, const Hook::Context& context) {
  hooks_.push_back(make_metrics_file_hook(context));
  hooks_.push_back(make_tensorboard_hook(context));
  hooks_.push_back(make_console_hook());
  hooks_.push_back(make_report_hook(context));
  for (const WatchOptions& watch : recipe.checkpoint.best.value_or(std::vector<WatchOptions>())) {
    hooks_.push_back(
        recipe.source.at("checkpoint.best").blame([&] { return make_best_checkpoint_hook(watch, context); }));
  }
  for (const Choice<Hook>& choice : recipe.hooks) hooks_.push_back(choice.build(context));
  std::ranges::stable_sort(hooks_, {}, &Hook::priority);
}

std::optional<std::string> HookList::reason_to_stop() const {
  for (const auto& hook : hooks_) {
    if (auto reason = hook->reason_to_stop()) return reason;
  }
  return std::nullopt;
}

Json HookList::save() const {
  Json states = Json::object();
  for (const auto& [key, hook] : keyed()) states[key] = hook->save();
  return states;
}

void HookList::restore(const Json& states) const {
  for (const auto& [key, hook] : keyed()) {
    if (states.contains(key)) hook->restore(states[key]);
  }
}

std::vector<std::pair<std::string, Hook*>> HookList::keyed() const {
  std::vector<std::pair<std::string, Hook*>> keyed;
  std::map<std::string, int> uses;
  for (const auto& hook : hooks_) {
    const std::string key = hook->state_key();
    if (key.empty()) continue;
    const int use = ++uses[key];
    keyed.emplace_back(use == 1 ? key : fmt::format("{}#{}", key, use), hook.get());
  }
  return keyed;
}

}  // namespace stoker
