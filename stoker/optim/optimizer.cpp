#include "stoker/optim/optimizer.h"

#include <algorithm>

namespace stoker {
namespace {

ParameterGroup group_of(const std::string& name, const std::vector<ParameterGroup>& groups) {
  for (const ParameterGroup& group : groups) {
    if (selects(group.match, name)) return group;
  }
  return {};
}

}  // namespace

void ParameterGroup::describe(Fields& fields) {
  fields.add("match", match, "The parameters or modules in this group, as name patterns such as \"*.bias\" or layer4")
      .required();
  fields.add("lr_scale", lr_scale, "The factor by which this group's learning rate differs from the optimizer's")
      .at_least(0);
  fields.add("weight_decay", weight_decay, "This group's weight decay. By default it is the optimizer's").at_least(0);
}

void LookaheadOptions::describe(Fields& fields) {
  fields.add("every", every, "The number of updates after which the weights return to the slow copy").at_least(1);
  fields.add("share", share, "How far the slow copy first moves towards the weights. 1 has no effect")
      .above(0)
      .at_most(1);
}

void OptimizerOptions::describe(Fields& fields) {
  fields.add("lr", lr, "The learning rate, which the schedule then varies").at_least(0);
  fields.add("weight_decay", weight_decay, "How strongly the weights are pulled towards zero. 0 turns this off")
      .at_least(0);
  fields.add("groups", groups,
             "Groups of parameters with their own settings. A parameter belongs to the first group that matches it");
  fields
      .add("lookahead", lookahead,
           "Take back a part of the last few updates at regular intervals, which smooths out a high learning rate")
      .or_word("none");
}

Optimizer::Optimizer(const OptimizerOptions& options, const Context& context, Needs needs)
    : parameters_(context.parameters), needs_(needs), base_lr_(options.lr), lookahead_(options.lookahead) {
  if (lookahead_) slow_weights_ = add_state("slow_weights");
  if (needs == Needs::kMatrices && mesh().tensor.size() > 1) {
    throw OptionError("type",
                      "needs whole matrices, which parallel.tensor splits; use parallel.pipeline or parallel.zero=3 "
                      "instead, or adamw or lamb");
  }
  for (size_t i = 0; i < options.groups.size(); ++i)
    check_patterns_match(options.groups[i].match, fmt::format("groups.{}.match", i), parameters_.names());
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    for (const ParameterStore::Entry& entry : bucket.entries) {
      const ParameterGroup group = group_of(entry.name, options.groups);
      const Range range = entry.range.overlap(bucket.owned).shifted(-bucket.owned.begin);
      if (!range.empty())
        append({&bucket, range, group.lr_scale, group.weight_decay.value_or(options.weight_decay),
                &entry - parameters_.entries().data()});
    }
  }
}

void Optimizer::append(const Segment& next) {
  const auto settings = [](const Segment& segment) {
    return std::tie(segment.bucket, segment.lr_scale, segment.weight_decay);
  };
  if (needs_ == Needs::kElements && !segments_.empty() && settings(segments_.back()) == settings(next)) {
    segments_.back().range.end = next.range.end;
  } else {
    segments_.push_back(next);
  }
}

void Optimizer::update(double lr, int64_t number) {
  std::vector<Update> updates;
  updates.reserve(segments_.size());
  for (const auto& [bucket, range, lr_scale, weight_decay, tensor] : segments_) {
    updates.push_back({slice(parameters_.owned_values(*bucket), range),
                       slice(parameters_.optimizer_gradients(*bucket), range), range.shifted(bucket->local.begin),
                       lr * lr_scale, weight_decay, tensor});
  }
  if (lookahead_ && number == 1) {
    for (const Update& update : updates) slice(slow_weights_, update.range).copy_(update.values);
  }
  apply(updates, number);
  if (lookahead_ && number % lookahead_->every == 0) look_ahead(*lookahead_);
}

void Optimizer::look_ahead(const LookaheadOptions& options) const {
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    const at::Tensor values = parameters_.owned_values(bucket);
    values.copy_(slice(slow_weights_, bucket.local).lerp_(values, options.share));
  }
}

Tensors Optimizer::UpdateList::parts_of(const at::Tensor& buffer) const {
  Tensors parts;
  if (!buffer.defined()) return parts;
  for (const Range range : ranges) parts.push_back(slice(buffer, range));
  return parts;
}

std::vector<Optimizer::UpdateList> Optimizer::by_settings(const std::vector<Update>& updates) {
  std::vector<UpdateList> lists;
  for (const Update& update : updates) {
    const auto found = std::ranges::find_if(lists, [&](const UpdateList& list) {
      return list.lr == update.lr && list.weight_decay == update.weight_decay;
    });
    UpdateList& list = found != lists.end() ? *found : lists.emplace_back(update.lr, update.weight_decay);
    list.values.push_back(update.values);
    list.gradients.push_back(update.gradients);
    list.ranges.push_back(update.range);
  }
  return lists;
}

at::Tensor Optimizer::copy_gradients() const {
  const at::Tensor copy = parameters_.values().new_empty({parameters_.owned_size()});
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    slice(copy, bucket.local).copy_(parameters_.optimizer_gradients(bucket));
  return copy;
}

void Optimizer::change_whole_tensors(
    const at::Tensor& buffer,
    const std::function<void(const ParameterStore::Entry&, const at::Tensor&)>& change) const {
  const bool is_sharded = parameters_.shards_updates();
  for (const ParameterStore::Bucket& bucket : parameters_.buckets()) {
    const at::Tensor own = slice(buffer, bucket.local);
    const at::Tensor whole = is_sharded ? own.new_empty({bucket.range.size()}) : own;
    const at::Tensor place = bucket.owned_part(whole);
    if (is_sharded) {
      place.copy_(own);
      mesh().replicas.all_gather(whole)->wait();
    }
    for (const ParameterStore::Entry& entry : bucket.entries) {
      if (!entry.range.overlap(bucket.owned).empty()) change(entry, entry.view(whole, bucket.range.begin));
    }
    if (is_sharded) own.copy_(place);
  }
}

at::Tensor Optimizer::add_state(const std::string& name) {
  return state_.emplace_back(name, parameters_.values().new_zeros({parameters_.owned_size()})).second;
}

}  // namespace stoker
