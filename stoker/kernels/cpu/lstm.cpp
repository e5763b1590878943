// An LSTM layer. The inputs of all steps are projected in one product. The samples are then divided among the threads,
// each of which runs through all steps without waiting for the others.
#include "stoker/kernels/cpu/simd/lstm.h"

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/small_products.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::cpu {
namespace {

/// The recurrence of one direction. The inputs are the projected sequence [T, N, 4H], the initial hidden and cell state
/// [N, H], and `weight_hh`. The output [T + 2, N, H] has the T + 1 hidden states in the order of the sequence, of which
/// the initial one is the first, or in reverse the last. The final cell state follows them.
class Recurrence final : public Op {
 public:
  Recurrence(const at::Tensor& projected, bool is_reverse)
      : Op("lstm"),
        steps_(projected.size(0)),
        samples_(projected.size(1)),
        size_(projected.size(2) / 4),
        is_reverse_(is_reverse) {}

  int64_t flops(const Tensors& inputs) const override { return 2 * inputs[0].numel() * size_; }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [projected, weight] = std::tie(inputs[0], inputs[3]);
    const at::Tensor gates = at::empty_like(projected);
    const at::Tensor hidden = gates.new_empty({steps_ + 2, samples_, size_});
    const at::Tensor cells = gates.new_empty({steps_ + 1, samples_, size_});
    hidden[state_after(0)].copy_(inputs[1]);
    cells[state_after(0)].copy_(inputs[2]);
    for_each_part(weight.t(), [&](const Factor& factor, Range rows) {
      for (int64_t done = 0; done < steps_; ++done) {
        const int64_t before = state_after(done);
        const int64_t after = state_after(done + 1);
        const int64_t time = std::min(before, after);
        factor.multiply_by_panels(
            {cell_of(hidden, before, rows.begin), size_, 1}, rows.size(),
            {cell_of(gates, time, rows.begin), 4 * size_, cell_of(projected, time, rows.begin), 4 * size_});
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          simd_.step(size_, cell_of(gates, time, row), cell_of(cells, before, row), cell_of(cells, after, row),
                     cell_of(hidden, after, row));
        }
      }
    });
    hidden[steps_ + 1].copy_(cells[state_after(steps_)]);
    saved = {gates, hidden, cells, weight};
    return hidden;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [gates, hidden, cells, weight] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const at::Tensor dhidden = gradient.clone(at::MemoryFormat::Contiguous);
    const at::Tensor dgates = at::empty_like(gates);
    for_each_part(weight, [&](const Factor& factor, Range rows) {
      for (int64_t done = steps_ - 1; done >= 0; --done) {
        const int64_t before = state_after(done);
        const int64_t after = state_after(done + 1);
        const int64_t time = std::min(before, after);
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          simd_.step_gradient(size_, cell_of(gates, time, row), cell_of(cells, before, row), cell_of(cells, after, row),
                              cell_of(dhidden, after, row), cell_of(dhidden, steps_ + 1, row),
                              cell_of(dgates, time, row));
        }
        factor.multiply_by_panels({cell_of(dgates, time, rows.begin), 4 * size_, 1}, rows.size(),
                                  simd::Result{cell_of(dhidden, before, rows.begin), size_}.adding());
      }
    });
    const GradientSink dweight(weight);
    if (dweight.is_wanted())
      add_product(dweight.buffer(), dgates.flatten(0, 1).t(),
                  hidden.narrow(0, is_reverse_ ? 1 : 0, steps_).flatten(0, 1));
    return {dgates, dhidden[state_after(0)], dhidden[steps_ + 1], dweight.result()};
  }

 private:
  /// Returns the index of the state after this many steps.
  int64_t state_after(int64_t done) const { return is_reverse_ ? steps_ - done : done; }

  static float* cell_of(const at::Tensor& tensor, int64_t time, int64_t sample) {
    return floats(tensor, time * tensor.stride(0) + sample * tensor.stride(1));
  }

  /// Packs `matrix`, and calls `body(factor, samples)` on each thread.
  template <class Body>
  void for_each_part(const at::Tensor& matrix, const Body& body) const {
    if (matrix.is_meta()) return;
    Factor factor;
    factor.pack({floats(matrix), matrix.stride(0), matrix.stride(1)}, matrix.size(0), matrix.size(1));
    const int64_t parts = std::min<int64_t>(samples_, at::get_num_threads());
    compute(matrix.device(), parts, kThreadPerCall,
            [&](int64_t part) { body(factor, Range{0, samples_}.part(part, parts)); });
  }

  const simd::LstmKernels& simd_ = simd::lstm_kernels();
  int64_t steps_;
  int64_t samples_;
  int64_t size_;
  bool is_reverse_;
};

}  // namespace

LstmState lstm(const LstmState& input, const Tensors& parameters) {
  const at::Tensor x = input.sequence.contiguous();
  const int64_t steps = x.size(0);
  Tensors sequences;
  Tensors hidden;
  Tensors cells;
  for (int64_t direction = 0; 4 * direction < std::ssize(parameters); ++direction) {
    const auto own = std::span(parameters).subspan(4 * static_cast<size_t>(direction), 4);
    const at::Tensor projected = to_fp32(kernels::linear(x, own[0], own[2] + own[3]));
    const at::Tensor states = apply(c10::make_intrusive<Recurrence>(projected, direction == 1),
                                    {projected, input.hidden[direction], input.cell[direction], own[1].contiguous()});
    const Tensors parts = states.split_with_sizes({1 - direction, steps, direction, 1});
    sequences.push_back(parts[1]);
    hidden.push_back(parts[1][direction == 1 ? 0 : steps - 1]);
    cells.push_back(parts[3]);
  }
  return {at::cat(sequences, 2), at::stack(hidden), at::cat(cells)};
}

}  // namespace stoker::kernels::cpu
