#include "stoker/optim/preconditioner.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/log.h"
#include "stoker/base/trace.h"
#include "stoker/optim/matrix_momentum.h"

namespace stoker {
namespace {

using kernels::Role;

/// The factor by which the damping is raised before a failed Cholesky factorisation is retried.
constexpr double kRaise = 100;
constexpr int kMostAttempts = 16;

void add_over_ranks(const Group& group, const Tensors& tensors) {
  std::vector<std::unique_ptr<Work>> sums;
  for (const at::Tensor& tensor : tensors) sums.push_back(group.all_reduce(tensor));
  for (const auto& sum : sums) sum->wait();
}

/// Replaces the averaged factors with their inverses. Returns the number of the attempt that succeeded, counting from
/// 1, or 0 if all failed.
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

Preconditioner::Preconditioner(const ParameterStore& parameters, Curvature::Form form) : mesh_(parameters.mesh()) {
  for (const ParameterStore::Entry& entry : parameters.entries()) {
    if (form.decay ? !is_hidden_matrix(entry) : entry.tensor.dim() < 2) continue;
    matrices_.push_back(&entry);
    const Role role = entry.purpose.role;
    if (role != Role::kDense && role != Role::kConvolution && role != Role::kEmbedding) continue;
    places_[entry.tensor.unsafeGetTensorImpl()] = layers_.size();
    layers_.push_back({&entry, Curvature(entry, form)});
  }
}

const Preconditioner::Layer* Preconditioner::find(const at::Tensor& weight) const {
  const auto place = places_.find(weight.unsafeGetTensorImpl());
  return place == places_.end() ? nullptr : &layers_[place->second];
}

void Preconditioner::collect_factors(int64_t samples, double loss_scale) {
  samples_ = samples;
  is_collecting_ = true;
  const double scale = static_cast<double>(samples) / loss_scale;
  for (Layer& layer : layers_) {
    layer.sums = {};
    if (layer.status() == Status::kFrozen) continue;
    layer.sums = layer.curvature.make_sums();
    // A tied weight is hooked only in the layer that declared it, such as an embedding whose table the head shares.
    layer.entry->weight.set_hook(layer.entry->purpose.role,
                                 [&layer, scale](const kernels::WeightUse& use, const at::Tensor& gradient) {
                                   const trace::Span span("factors", "backward");
                                   const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
                                   layer.curvature.add(use, gradient, scale, layer.sums);
                                 });
  }
}

void Preconditioner::remove_hooks() const {
  for (const Layer& layer : layers_) layer.entry->weight.set_hook(Role::kOther, nullptr);
}

void Preconditioner::refresh(const Rule& rule) {
  if (!std::exchange(is_collecting_, false)) return;
  remove_hooks();
  const trace::Span span("refresh");
  Tensors sums;
  for (const Layer& layer : layers_) {
    if (layer.sums.factors.defined()) sums.insert(sums.end(), {layer.sums.factors, layer.sums.counts});
  }
  add_over_ranks(mesh_.replicas, sums);
  for (const Layer& layer : layers_) {
    if (layer.sums.factors.defined())
      add_over_ranks(layer.entry->placement.holders, {layer.sums.factors, layer.sums.counts});
  }
  for (const std::string& warning : mesh_.pipeline.concatenate(rebuild(choose_layers(rule), rule.damping)))
    log::warn("thor: {}", warning);
  for (Layer& layer : layers_) layer.sums = {};
}

std::vector<Preconditioner::Rebuild> Preconditioner::choose_layers(const Rule& rule) {
  std::vector<Rebuild> chosen;
  for (Layer& layer : layers_) {
    if (layer.status() == Status::kFrozen) continue;
    const std::optional<double> trace = layer.curvature.average(layer.sums, samples_);
    if (layer.status() != Status::kUnseen) layer.set_status(Status::kKept);
    if (!trace) continue;
    const double change =
        layer.status() == Status::kUnseen ? HUGE_VAL : std::abs(*trace - layer.trace()) / layer.trace();
    if (change > rule.refresh_threshold || std::isnan(change)) {
      chosen.emplace_back(&layer, *trace);
    } else if (change < rule.freeze_threshold) {
      layer.set_status(Status::kFrozen);
    }
  }
  return chosen;
}

/// Recomputes the inverses of the chosen layers, and returns warnings. Each layer is inverted by the data-parallel rank
/// with the least work so far. The other ranks contribute zeros, so an all-reduce distributes the result.
std::vector<std::string> Preconditioner::rebuild(const std::vector<Rebuild>& chosen, double damping) const {
  std::vector<std::string> warnings;
  if (chosen.empty()) return warnings;
  std::vector<int64_t> loads(static_cast<size_t>(mesh_.replicas.size()));
  const at::Tensor attempts = at::zeros({std::ssize(chosen)}, at::kDouble);
  Tensors results{attempts};
  for (int64_t i = 0; const auto& [layer, trace] : chosen) {
    const auto least = std::ranges::min_element(loads);
    *least += results.emplace_back(layer->sums.factors).numel();
    if (least - loads.begin() == mesh_.replicas.rank()) {
      attempts[i] = invert_in_place(layer->curvature, layer->sums, damping * std::pow(kRaise, layer->raises()));
    } else {
      layer->sums.factors.zero_();
    }
    ++i;
  }
  add_over_ranks(mesh_.replicas, results);

  for (int64_t i = 0; const auto& [layer, trace] : chosen) {
    const auto raises = attempts[i++].item<double>() - 1;
    if (raises < 0) {
      warnings.push_back(
          fmt::format("the factors of {} have no inverse at any damping, so it goes on as before", layer->entry->name));
      continue;
    }
    layer->curvature.inverses().copy_(layer->sums.factors);
    layer->set_status(Status::kRefreshed);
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
  return layer != nullptr && layer->status() != Status::kUnseen;
}

void Preconditioner::announce_unobserved() const {
  std::vector<std::string> names;
  for (const ParameterStore::Entry* entry : matrices_) {
    if (entry->placement.holders.is_leader() && !knows(entry->tensor)) names.push_back(entry->name);
  }
  names = mesh_.pipeline.concatenate(names);
  if (!names.empty()) log::info("thor cannot observe these, which get plain momentum: {}", fmt::join(names, ", "));
}

void Preconditioner::apply(const at::Tensor& weight, const at::Tensor& gradient) const {
  if (knows(weight)) find(weight)->curvature.precondition(gradient);
}

Json Preconditioner::status_counts() const {
  const auto count = [&](Status status) {
    const auto own = std::ranges::count_if(layers_, [&](const Layer& layer) {
      return layer.status() == status && layer.entry->placement.holders.is_leader();
    });
    int64_t total = 0;
    for (const Json& theirs : mesh_.pipeline.gather(own)) total += theirs.get<int64_t>();
    return total;
  };
  return {{"layers_refreshed", count(Status::kRefreshed)},
          {"layers_kept", count(Status::kKept)},
          {"layers_frozen", count(Status::kFrozen)}};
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
