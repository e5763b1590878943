#include "stoker/optim/preconditioner.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/log.h"
#include "stoker/base/trace.h"

namespace stoker {
namespace {

using kernels::Role;

/// A Cholesky factorisation that fails is tried again with this many times the damping.
constexpr double kRaise = 100;
constexpr int kMostAttempts = 16;

void add_over_ranks(const Group& group, const Tensors& tensors) {
  std::vector<std::unique_ptr<Work>> sums;
  for (const at::Tensor& tensor : tensors) sums.push_back(group.all_reduce(tensor));
  for (const auto& sum : sums) sum->wait();
}

/// Replaces the averaged factors by their inverses. Returns which attempt succeeded, from 1, or 0 if none did.
int invert_in_place(const Curvature& curvature, const Curvature::Sums& sums, double damping) {
  for (int attempt = 1; attempt <= kMostAttempts; ++attempt, damping *= kRaise) {
    const at::Tensor inverses = curvature.invert(sums, damping);
    if (!inverses.defined()) continue;
    sums.factors.copy_(inverses);
    return attempt;
  }
  return 0;
}

}  // namespace

Preconditioner::Preconditioner(const ParameterStore& parameters, int64_t block_size) : mesh_(parameters.mesh()) {
  for (const ParameterStore::Entry& entry : parameters.entries()) {
    if (entry.purpose.role == Role::kOther || entry.purpose.role == Role::kLayerNorm) continue;
    places_[entry.tensor.unsafeGetTensorImpl()] = layers_.size();
    layers_.push_back({&entry, Curvature(entry, block_size)});
  }
}

const Preconditioner::Layer* Preconditioner::find(const at::Tensor& weight) const {
  const auto place = places_.find(weight.unsafeGetTensorImpl());
  return place == places_.end() ? nullptr : &layers_[place->second];
}

void Preconditioner::listen(int64_t samples, double loss_scale) {
  samples_ = samples;
  scale_ = static_cast<double>(samples) / loss_scale;
  is_listening_ = true;
  for (Layer& layer : layers_) {
    layer.sums = {};
    if (layer.fate() != Fate::kFrozen) layer.sums = layer.curvature.make_sums();
  }
}

/// A tied weight follows the layer that owns it, such as the embedding whose table the decoder shares.
bool Preconditioner::wants(const at::Tensor& weight, Role role) const {
  const Layer* layer = find(weight);
  return layer != nullptr && layer->sums.factors.defined() && layer->entry->purpose.role == role;
}

void Preconditioner::hear(const kernels::Use& use, const at::Tensor& gradient) {
  const trace::Span span("factors", "backward");
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const Layer& layer = *find(use.weight);
  layer.curvature.add(use, gradient, scale_, layer.sums);
}

void Preconditioner::refresh(const Rule& rule) {
  if (!std::exchange(is_listening_, false)) return;
  const trace::Span span("refresh");
  Tensors sums;
  for (const Layer& layer : layers_) {
    if (layer.sums.factors.defined()) sums.insert(sums.end(), {layer.sums.factors, layer.sums.counts});
  }
  add_over_ranks(mesh_.data, sums);
  for (const Layer& layer : layers_) {
    if (layer.sums.factors.defined())
      add_over_ranks(layer.entry->custody.holders, {layer.sums.factors, layer.sums.counts});
  }
  for (const std::string& warning : mesh_.pipeline.concatenate(rebuild(judge(rule), rule.damping)))
    log::warn("thor: {}", warning);
  for (Layer& layer : layers_) layer.sums = {};
}

std::vector<Preconditioner::Rebuild> Preconditioner::judge(const Rule& rule) {
  std::vector<Rebuild> chosen;
  for (Layer& layer : layers_) {
    if (layer.fate() == Fate::kFrozen) continue;
    const std::optional<double> trace = layer.curvature.average(layer.sums, samples_);
    if (layer.fate() != Fate::kUnseen) layer.set_fate(Fate::kKept);
    if (!trace) continue;
    const double change = layer.fate() == Fate::kUnseen ? HUGE_VAL : std::abs(*trace - layer.trace()) / layer.trace();
    if (change > rule.refresh_threshold || std::isnan(change)) {
      chosen.emplace_back(&layer, *trace);
    } else if (change < rule.freeze_threshold) {
      layer.set_fate(Fate::kFrozen);
    }
  }
  return chosen;
}

/// Each layer goes to the rank with the least work so far. The others contribute zeros, so a sum hands it to all.
std::vector<std::string> Preconditioner::rebuild(const std::vector<Rebuild>& chosen, double damping) const {
  std::vector<std::string> warnings;
  if (chosen.empty()) return warnings;
  std::vector<int64_t> loads(static_cast<size_t>(mesh_.data.size()));
  const at::Tensor attempts = at::zeros({std::ssize(chosen)}, at::kDouble);
  Tensors results{attempts};
  for (int64_t i = 0; const auto& [layer, trace] : chosen) {
    const auto least = std::ranges::min_element(loads);
    *least += results.emplace_back(layer->sums.factors).numel();
    if (least - loads.begin() == mesh_.data.rank()) {
      attempts[i] = invert_in_place(layer->curvature, layer->sums, damping * std::pow(kRaise, layer->raises()));
    } else {
      layer->sums.factors.zero_();
    }
    ++i;
  }
  add_over_ranks(mesh_.data, results);

  for (int64_t i = 0; const auto& [layer, trace] : chosen) {
    const auto raises = attempts[i++].item<double>() - 1;
    if (raises < 0) {
      warnings.push_back(
          fmt::format("the factors of {} have no inverse at any damping, so it goes on as before", layer->entry->name));
      continue;
    }
    layer->curvature.inverses().copy_(layer->sums.factors);
    layer->set_fate(Fate::kRefreshed);
    layer->trace() = trace;
    layer->raises() += raises;
    if (raises == 0) continue;
    warnings.push_back(
        fmt::format("Cholesky failed for {}, whose damping is raised to {:.3g}; consider a higher optimizer.damping",
                    layer->entry->name, damping * std::pow(kRaise, layer->raises())));
  }
  return warnings;
}

bool Preconditioner::knows(const at::Tensor& weight) const {
  const Layer* layer = find(weight);
  return layer != nullptr && layer->fate() != Fate::kUnseen;
}

void Preconditioner::apply(const at::Tensor& weight, const at::Tensor& gradient) const {
  if (knows(weight)) find(weight)->curvature.precondition(gradient);
}

Json Preconditioner::census() const {
  const auto count = [&](Fate fate) {
    const auto own = std::ranges::count_if(
        layers_, [&](const Layer& layer) { return layer.fate() == fate && layer.entry->custody.holders.is_leader(); });
    int64_t total = 0;
    for (const Json& theirs : mesh_.pipeline.gather(own)) total += theirs.get<int64_t>();
    return total;
  };
  return {{"layers_refreshed", count(Fate::kRefreshed)},
          {"layers_kept", count(Fate::kKept)},
          {"layers_frozen", count(Fate::kFrozen)}};
}

NamedTensors Preconditioner::state() const {
  NamedTensors state;
  for (const Layer& layer : layers_) {
    std::ranges::copy(layer.curvature.state(), std::back_inserter(state));
    state.emplace_back(layer.entry->name + ".curvature_notes", layer.notes);
  }
  return state;
}

}  // namespace stoker
