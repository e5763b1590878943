#include "stoker/optim/optimizer.h"

#include <algorithm>

#include "stoker/base/text.h"

namespace stoker {
namespace {

/// A pattern may name a parameter, or a module that holds it.
bool selects(const std::string& pattern, const std::string& name) {
  return matches(pattern, name) || matches(pattern + ".*", name);
}

/// A pattern that selects nothing is almost surely a mistake, and would go unnoticed.
void refuse_idle_patterns(const std::vector<ParameterGroup>& groups, const ParameterStore& parameters) {
  std::vector<std::string> names;
  for (const ParameterStore::Entry& entry : parameters.entries()) names.push_back(entry.name);
  const auto is_used = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return selects(pattern, name); });
  };
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const std::string& pattern : groups[i].match) {
      if (is_used(pattern)) continue;
      const std::string wider = "*" + pattern + "*";
      throw OptionError(fmt::format("groups.{}.match", i), "has the pattern {}, which fits no parameter; {}", pattern,
                        is_used(wider) ? fmt::format("did you mean \"{}\"?", wider) : suggest(pattern, names));
    }
  }
}

}  // namespace

void ParameterGroup::describe(Fields& fields) {
  fields.add("match", match, "Patterns for names of parameters or modules, such as \"*.bias\" or layer4").required();
  fields.add("lr_scale", lr_scale, "Multiplies the learning rate").at_least(0);
  fields.add("weight_decay", weight_decay, "Replaces the optimizer's").at_least(0);
}

void OptimizerOptions::describe(Fields& fields) {
  fields.add("lr", lr, "The learning rate, before the schedule").at_least(0);
  fields.add("weight_decay", weight_decay, "Pulls the weights towards zero").at_least(0);
  fields.add("groups", groups, "Other settings for some parameters; the first group that matches applies");
}

Optimizer::Optimizer(const OptimizerOptions& options, const Context& context)
    : parameters_(context.parameters), base_lr_(options.lr) {
  refuse_idle_patterns(options.groups, parameters_);
  for (const ParameterStore::Entry& entry : parameters_.entries()) {
    const auto group = std::ranges::find_if(options.groups, [&](const ParameterGroup& candidate) {
      return std::ranges::any_of(candidate.match,
                                 [&](const std::string& pattern) { return selects(pattern, entry.name); });
    });
    const ParameterGroup settings = group == options.groups.end() ? ParameterGroup() : *group;
    const Segment segment{entry.range, settings.lr_scale, settings.weight_decay.value_or(options.weight_decay)};
    if (!segments_.empty() && segments_.back().lr_scale == segment.lr_scale &&
        segments_.back().weight_decay == segment.weight_decay) {
      segments_.back().range.end = segment.range.end;
    } else {
      segments_.push_back(segment);
    }
  }
}

void Optimizer::update(double lr, int64_t number) {
  for (const auto& [range, lr_scale, weight_decay] : segments_) {
    apply({range.of(parameters_.values()), range.of(parameters_.gradients()), range, lr * lr_scale, weight_decay,
           number});
  }
}

NamedTensors Optimizer::state() const {
  NamedTensors views;
  for (const ParameterStore::Entry& entry : parameters_.entries()) {
    for (const auto& [name, buffer] : state_) views.emplace_back(entry.name + "." + name, entry.view(buffer));
  }
  return views;
}

at::Tensor Optimizer::add_state(const std::string& name) {
  return state_.emplace_back(name, at::zeros_like(parameters_.values())).second;
}

}  // namespace stoker
