#include "stoker/graph/cuts.h"

namespace stoker::graph {
namespace {

bool is_parameter(const Graph& graph, ValueId id) {
  const StoredTensor* tensor = graph.find_stored(id);
  return tensor != nullptr && tensor->kind == pt2::Stored::Kind::kParameter;
}

/// Returns, for each value that passes from step to step, the first step that makes or uses it. A buffer is such a
/// value, because only one stage holds it. Parameters and the prologue's values are available everywhere.
std::map<ValueId, int64_t> first_steps(const Program& program) {
  std::map<ValueId, int64_t> firsts;
  for (int64_t index = 0; const Step& step : program.steps()) {
    for (const auto* ids : {&step.inputs, &step.outputs}) {
      for (const ValueId id : *ids) {
        if (!program.is_in_prologue(id) && !is_parameter(program.graph(), id)) firsts.emplace(id, index);
      }
    }
    ++index;
  }
  return firsts;
}

/// Returns the tensors that a node changes in place.
std::vector<ValueId> changed_by(const Graph& graph, const Node& node) {
  std::vector<ValueId> changed;
  if (node.writes) changed.push_back(graph.mutated.at(node.operands[0].value));
  for (const char* name : {"running_mean", "running_var"}) {
    if (node[name].is_value()) changed.push_back(node[name].value);
  }
  return changed;
}

/// Returns the number of elements that are live just before each step, or infinity where a cut would change the result.
std::vector<double> widths_of(const Program& program) {
  const Graph& graph = program.graph();
  std::vector<double> widths(program.steps().size());
  const auto add = [&](int64_t first, int64_t last, double width) {
    for (int64_t place = first + 1; place <= last; ++place) widths[static_cast<size_t>(place)] += width;
  };
  // Tensors that share memory stay in one block until their last change, and so do the buffers that a module changes.
  std::map<std::string, Range> pinned;
  const auto pin = [&](ValueId id, int64_t first, int64_t last) {
    const StoredTensor* buffer = graph.find_stored(id);
    const std::string key =
        buffer == nullptr ? fmt::format(".{}", id) : buffer->name.substr(0, buffer->name.rfind('.') + 1);
    Range& range = pinned.try_emplace(key, first, last).first->second;
    range = {std::min(range.begin, first), std::max(range.end, last)};
  };
  const std::map<ValueId, int64_t> firsts = first_steps(program);
  for (const auto& [id, first] : firsts) {
    double elements = graph[id].kind == pt2::Value::Kind::kTensor ? 1 : HUGE_VAL;
    for (const pt2::Size& size : graph[id].sizes) elements *= static_cast<double>(std::max<int64_t>(1, size.example));
    add(first, program.last_use(id), elements);
  }
  for (int64_t index = 0; const Step& step : program.steps()) {
    for (const Node* node : step.nodes) {
      for (const ValueId id : changed_by(graph, *node)) pin(id, firsts.contains(id) ? firsts.at(id) : index, index);
    }
    ++index;
  }
  for (const auto& [key, range] : pinned) add(range.begin, range.end, HUGE_VAL);
  return widths;
}

/// Returns the segments that start at step 0 and at each of `places`.
std::vector<Segment> segments_at(const Program& program, std::vector<int64_t> places) {
  const std::map<ValueId, int64_t> firsts = first_steps(program);
  places.push_back(std::ssize(program.steps()));
  std::vector<Segment> segments;
  for (const int64_t end : places) {
    Segment segment{{segments.empty() ? 0 : segments.back().steps.end, end}};
    if (!segments.empty()) segment.inputs = segments.back().outputs;
    for (const auto& [id, first] : firsts) {
      if (first < end && program.last_use(id) >= end) segment.outputs.push_back(id);
      if (segment.steps.contains(first) && program.graph().find_stored(id) != nullptr) segment.stored.insert(id);
    }
    for (const int64_t index : segment.steps.numbers()) {
      for (const ValueId id : program.steps()[static_cast<size_t>(index)].inputs) {
        if (is_parameter(program.graph(), id)) segment.stored.insert(id);
      }
    }
    segments.push_back(std::move(segment));
  }
  segments.back().outputs = program.graph().outputs;
  return segments;
}

bool is_layer(const Step& step) { return step.layer && step.layer->purpose.role != nn::Role::kLayerNorm; }

}  // namespace

std::vector<int64_t> find_heads(const Program& program) {
  std::vector<int64_t> heads;
  std::set<ValueId> wanted(program.graph().outputs.begin(), program.graph().outputs.end());
  for (int64_t index = std::ssize(program.steps()) - 1; index >= 0; --index) {
    const Step& step = program.steps()[static_cast<size_t>(index)];
    if (std::ranges::none_of(step.outputs, [&](ValueId id) { return wanted.contains(id); })) continue;
    std::vector<ValueId> activations = step.inputs;
    std::erase_if(activations,
                  [&](ValueId id) { return program.is_in_prologue(id) || program.graph().find_stored(id) != nullptr; });
    if (is_layer(step)) {
      heads.push_back(index);
    } else if (activations.size() == 1) {
      wanted.insert(activations.front());
    }
  }
  return heads;
}

std::vector<Segment> cut(const Program& program) {
  constexpr size_t kMostLayers = 6;  // That is about one block of a transformer or of a mobile network.
  const std::vector<int64_t> heads = find_heads(program);
  std::vector<int64_t> layers;
  for (int64_t index = 0; const Step& step : program.steps()) {
    if (is_layer(step) && (heads.empty() || index <= heads.back())) layers.push_back(index);
    ++index;
  }
  const std::vector<double> widths = widths_of(program);
  const size_t stride = std::clamp<size_t>(layers.size() / 8, 1, kMostLayers);
  std::vector<int64_t> places;
  for (size_t first = 0; first + 1 < layers.size();) {
    const size_t last = first + 2 == layers.size() ? first + 1 : std::min(first + stride, layers.size() - 2);
    int64_t best = layers[first] + 1;
    for (int64_t place = best; place <= layers[last]; ++place) {
      // Of equally narrow places the last is taken, which leaves a norm and an activation function with their layer.
      if (widths[static_cast<size_t>(place)] <= widths[static_cast<size_t>(best)]) best = place;
    }
    const double width = widths[static_cast<size_t>(best)];
    if (std::isfinite(width) && width > 0) places.push_back(best);
    first = last;
  }
  return segments_at(program, places);
}

std::vector<Segment> cut_like(const Program& program, const std::map<std::string, size_t>& owners, size_t count) {
  const std::vector<double> widths = widths_of(program);
  std::vector<int64_t> places(count - 1, std::ssize(program.steps()) - 1);
  for (int64_t index = 0; const Step& step : program.steps()) {
    for (const ValueId id : step.inputs) {
      const StoredTensor* tensor = program.is_in_prologue(id) ? nullptr : program.graph().find_stored(id);
      for (size_t before = 0; tensor != nullptr && before < owners.at(tensor->name); ++before)
        places[before] = std::min(places[before], index);
    }
    ++index;
  }
  for (int64_t& place : places) {
    while (!std::isfinite(widths[static_cast<size_t>(place)])) --place;
  }
  std::vector<Segment> segments = segments_at(program, places);
  // A buffer is passed on from the segment that owns it.
  for (size_t user = segments.size() - 1; user > 0; --user) {
    for (const ValueId id : std::set(segments[user].stored)) {
      if (is_parameter(program.graph(), id) || owners.at(program.graph().find_stored(id)->name) == user) continue;
      segments[user - 1].stored.insert(segments[user].stored.extract(id));
      segments[user - 1].outputs.push_back(id);
      segments[user].inputs.push_back(id);
    }
  }
  return segments;
}

}  // namespace stoker::graph
