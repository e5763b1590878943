#pragma once

#include "stoker/graph/frame.h"

namespace stoker::graph {

/// An exported graph that is ready to run.
///
/// The steps that depend only on the inputs and on constants, such as those that make an attention mask, form a
/// prologue. Every pipeline stage runs that for itself, so its values never travel between stages.
class Program {
 public:
  /// Checks and compiles what `pt2::read` returned. With `buffers_are_constants`, which suits a loss
  /// function, the program needs no bindings for its buffers.
  explicit Program(pt2::Program exported, bool buffers_are_constants = false);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() = default;

  const Graph& graph() const { return graph_; }
  /// Returns the steps after the prologue. The last one does nothing, and has the graph's outputs as its inputs.
  const std::vector<Step>& steps() const { return steps_; }
  /// Whether a value is an input, a constant or a result of the prologue.
  bool is_in_prologue(ValueId id) const { return in_prologue_[id]; }
  /// Returns the index of the last step that uses a value, or -1.
  int64_t last_use(ValueId id) const { return last_use_[id]; }
  /// Whether the graph has a dropout that was exported in evaluation mode or a batch norm that was, and no such layer
  /// in training mode.
  bool is_in_evaluation_mode() const { return is_in_evaluation_mode_; }

  /// Returns a buffer that the graph updates from the batch, other than a norm's running statistics, or null.
  const StoredTensor* find_batch_state() const;

  /// Returns the archive's parameters and buffers by name, which the program no longer holds afterwards.
  std::map<std::string, at::Tensor> release_state();

  /// Throws an `InputError` unless tensors of these types and shapes can be the graph's inputs.
  void check_inputs(const Tensors& inputs) const;
  /// Checks the inputs, moves them to the device and float type of `options`, and runs the prologue.
  Frame start(const Tensors& inputs, const at::TensorOptions& options) const;
  /// Runs some steps, and frees each value after its last use. The frame must have their parameters and buffers.
  void run(Range steps, Frame& frame) const;
  /// Runs a whole program that has no parameters or buffers.
  Tensors call(const Tensors& inputs, const at::TensorOptions& options) const;

 private:
  void add(Step step);
  void run(const Step& step, Frame& frame) const;

  Graph graph_;
  bool is_in_evaluation_mode_;
  std::vector<Step> prologue_;
  std::vector<Step> steps_;
  std::vector<bool> in_prologue_;
  std::vector<int64_t> last_use_;
  mutable std::map<std::string, std::vector<c10::IValue>> constants_;  // By their device and type.
};

}  // namespace stoker::graph
