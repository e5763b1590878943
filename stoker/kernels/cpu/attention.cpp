// Self-attention, one head of one sequence at a time. Scores exist only for a block of queries, in the processor's
// cache, and the backward pass computes them again. Nothing is saved but the input.
#include <atomic>
#include <cmath>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/panels.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/gradients.h"

namespace stoker::kernels::cpu {
namespace {

constexpr int64_t kQueriesAtOnce = 48;

/// Small, dense and reused.
class Scratch {
 public:
  void reset(int64_t rows, int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    values_.assign(static_cast<size_t>(rows * columns), 0);
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  float* operator[](int64_t row) { return values_.data() + row * columns_; }
  simd::Strided from(int64_t row) { return {(*this)[row], columns_, 1}; }
  simd::Strided transposed() { return {values_.data(), 1, columns_}; }

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<float> values_;
};

/// The right-hand side of products, packed once.
class Factor {
 public:
  void pack(simd::Strided b, int64_t depth, int64_t width) {
    depth_ = depth;
    width_ = width;
    panels_.resize(static_cast<size_t>(ceil_div(width, simd_.width) * simd_.width * depth));
    for (int64_t first = 0; first < width; first += simd_.width) {
      simd_.pack({b.data + first * b.column_stride, b.row_stride, b.column_stride}, depth,
                 std::min(simd_.width, width - first), panels_.data() + first * depth);
    }
  }
  void pack(Scratch& b) { pack(b.from(0), b.rows(), b.columns()); }
  void pack_transposed(Scratch& b) { pack(b.transposed(), b.columns(), b.rows()); }

  /// c += a · this, where `c` is dense.
  void add_product(simd::Strided a, int64_t rows, float* c) const {
    for (int64_t first = 0; first < width_; first += simd_.width) {
      simd_.multiply(a, rows, depth_, panels_.data() + first * depth_, std::min(simd_.width, width_ - first), c + first,
                     width_);
    }
  }
  void multiply(simd::Strided a, int64_t rows, Scratch& c) const {
    c.reset(rows, width_);
    add_product(a, rows, c[0]);
  }

 private:
  const simd::PanelKernels& simd_ = simd::panel_kernels();
  int64_t depth_ = 0;
  int64_t width_ = 0;
  std::vector<float> panels_;
};

/// The table of relative positions, which joins both the keys and the values. Without one, this does nothing.
class Relative {
 public:
  explicit Relative(const at::Tensor& table) : distances_(table.defined() ? table.size(0) : 0) {
    if (distances_ == 0) return;
    table_.pack({floats(table), table.size(1), 1}, distances_, table.size(1));
    transposed_.pack({floats(table), 1, table.size(1)}, table.size(1), distances_);
  }

  /// pairs[i][j] += a[i] · r_ij, for the queries from `first`.
  void add_scores(simd::Strided a, int64_t first, Scratch& pairs) {
    if (distances_ == 0) return;
    transposed_.multiply(a, pairs.rows(), by_distance_);
    for_each_pair(first, pairs, [](float& pair, float term) { pair += term; });
  }

  /// out[i] += Σ_j pairs[i][j] · r_ij, unless `out` is null; and dr_ij += pairs[i][j] · a[i], if `a` is given.
  void add_sums(Scratch& pairs, int64_t first, float* out, const Factor* a = nullptr, float* dtable = nullptr) {
    if (distances_ == 0) return;
    by_distance_.reset(pairs.rows(), distances_);
    for_each_pair(first, pairs, [](float pair, float& sum) { sum += pair; });
    if (out != nullptr) table_.add_product(by_distance_.from(0), pairs.rows(), out);
    if (a != nullptr) a->add_product(by_distance_.transposed(), distances_, dtable);
  }

 private:
  template <class Body>
  void for_each_pair(int64_t first, Scratch& pairs, const Body& body) {
    for (int64_t i = 0; i < pairs.rows(); ++i) {
      for (int64_t j = 0; j < pairs.columns(); ++j)
        body(pairs[i][j], by_distance_[i][std::clamp<int64_t>(j - first - i + distances_ / 2, 0, distances_ - 1)]);
    }
  }

  int64_t distances_;
  Factor table_;
  Factor transposed_;
  Scratch by_distance_;
};

/// One thread's work on head after head.
class Head {
 public:
  Head(const at::Tensor& qkv, const at::Tensor& relative, int64_t heads, const RowMasks& masks)
      : qkv_(qkv),
        masks_(masks),
        relative_(relative),
        hidden_(qkv.size(1) / 3),
        size_(hidden_ / heads),
        scale_(1 / std::sqrt(static_cast<float>(size_))) {}

  void select(Range rows, int64_t head) {
    rows_ = rows;
    head_ = head;
    load(qkv_, 0, q_);
    load(qkv_, 1, k_);
    load(qkv_, 2, v_);
    keys_transposed_.pack_transposed(k_);
  }

  void forward(const at::Tensor& y) {
    values_.pack(v_);
    out_.reset(rows_.size(), size_);
    for (int64_t first = 0; first < rows_.size(); first += kQueriesAtOnce) {
      find_probabilities(first);
      for (int64_t i = 0; i < p_.rows() && masks_.is_on(); ++i) simd_.drop(p_[i], p_.columns(), mask(first + i), p_[i]);
      values_.add_product(p_.from(0), p_.rows(), out_[first]);
      relative_.add_sums(p_, first, out_[first]);
    }
    store(out_, y, 0);
  }

  void backward(const at::Tensor& dy, const at::Tensor& dqkv, float* drelative) {
    load(dy, 0, out_);
    keys_.pack(k_);
    values_.pack_transposed(v_);
    for (Scratch* gradient : {&dq_, &dk_, &dv_}) gradient->reset(rows_.size(), size_);
    for (int64_t first = 0; first < rows_.size(); first += kQueriesAtOnce) {
      find_probabilities(first);
      values_.multiply(out_.from(first), p_.rows(), dscores_);
      relative_.add_scores(out_.from(first), first, dscores_);
      for (int64_t i = 0; i < p_.rows(); ++i)
        simd_.softmax_gradient(p_[i], dscores_[i], p_.columns(), scale_, mask(first + i));

      block_.pack(out_.from(first), p_.rows(), size_);
      block_.add_product(p_.transposed(), rows_.size(), dv_[0]);
      relative_.add_sums(p_, first, nullptr, &block_, drelative);
      block_.pack(q_.from(first), p_.rows(), size_);
      block_.add_product(dscores_.transposed(), rows_.size(), dk_[0]);
      keys_.add_product(dscores_.from(0), p_.rows(), dq_[first]);
      relative_.add_sums(dscores_, first, dq_[first], &block_, drelative);
    }
    store(dq_, dqkv, 0);
    store(dk_, dqkv, 1);
    store(dv_, dqkv, 2);
  }

 private:
  void find_probabilities(int64_t first) {
    keys_transposed_.multiply(q_.from(first), std::min(kQueriesAtOnce, rows_.size() - first), p_);
    relative_.add_scores(q_.from(first), first, p_);
    for (int64_t i = 0; i < p_.rows(); ++i) simd_.softmax(p_[i], p_.columns(), scale_);
  }

  RowMask mask(int64_t query) const { return masks_[rows_.begin + query].for_head(head_); }

  /// This head's columns of the queries (part 0), the keys (1) or the values (2).
  simd::Numbers corner(const at::Tensor& matrix, int64_t part) const {
    return numbers(matrix, rows_.begin * matrix.size(1) + part * hidden_ + head_ * size_);
  }
  void load(const at::Tensor& matrix, int64_t part, Scratch& to) const {
    to.reset(rows_.size(), size_);
    const simd::Numbers from = corner(matrix, part);
    for (int64_t i = 0, stride = matrix.size(1); i < rows_.size(); ++i) simd_.copy(from + i * stride, size_, to[i]);
  }
  void store(Scratch& from, const at::Tensor& matrix, int64_t part) const {
    const simd::Numbers to = corner(matrix, part);
    for (int64_t i = 0, stride = matrix.size(1); i < rows_.size(); ++i) simd_.copy(from[i], size_, to + i * stride);
  }

  const simd::RowKernels& simd_ = simd::row_kernels();
  const at::Tensor& qkv_;
  const RowMasks& masks_;
  Relative relative_;
  int64_t hidden_;
  int64_t size_;
  float scale_;
  Range rows_;
  int64_t head_ = 0;
  Scratch q_, k_, v_, out_, p_, dscores_, dq_, dk_, dv_;  // In the backward pass, `out_` is the result's gradient.
  Factor keys_transposed_, keys_, values_, block_;
};

class SelfAttention final : public Op {
 public:
  explicit SelfAttention(const Attention& attention)
      : Op("attention"), heads_(attention.heads), masks_(attention.dropout) {
    const auto offsets = attention.offsets.accessor<int64_t, 1>();
    for (int64_t i = 1; i < offsets.size(0); ++i) sequences_.push_back({offsets[i - 1], offsets[i]});
  }

  int64_t flops(const Tensors& inputs) const override {
    int64_t pairs = 0;
    for (const Range rows : sequences_) pairs += rows.size() * rows.size();
    return 4 * pairs * inputs[0].size(1) / 3;
  }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor y = inputs[0].new_empty({inputs[0].size(0), inputs[0].size(1) / 3});
    for_each_head(inputs, [&](Head& head, int64_t /*number*/) { head.forward(y); });
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [qkv, relative] = std::tie(saved[0], saved[1]);
    const at::Tensor dy = gradient.contiguous();
    const at::Tensor dqkv = at::empty_like(qkv);
    const at::Tensor parts =
        relative.defined() ? relative.new_zeros({std::ssize(sequences_) * heads_, relative.numel()}) : at::Tensor();
    for_each_head(saved, [&](Head& head, int64_t number) {
      head.backward(dy, dqkv, parts.defined() ? floats(parts, number * parts.size(1)) : nullptr);
    });
    const GradientSink drelative(relative);
    if (drelative.is_wanted()) drelative.buffer().add_(parts.sum(0).view_as(relative));
    return {dqkv, drelative.result()};
  }

 private:
  /// Sequences differ in length, so threads take heads as they come free. Each has its own part of every result.
  template <class Body>
  void for_each_head(const Tensors& inputs, const Body& body) const {
    std::atomic<int64_t> next = 0;
    compute(inputs[0].device(), at::get_num_threads(), kHeavy, [&](int64_t /*thread*/) {
      Head head(inputs[0], inputs[1], heads_, masks_);
      for (int64_t number = next++; number < std::ssize(sequences_) * heads_; number = next++) {
        head.select(sequences_[static_cast<size_t>(number / heads_)], number % heads_);
        body(head, number);
      }
    });
  }

  int64_t heads_;
  RowMasks masks_;
  std::vector<Range> sequences_;
};

}  // namespace

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  return apply(c10::make_intrusive<SelfAttention>(attention), {qkv.contiguous(), contiguous(relative)});
}

}  // namespace stoker::kernels::cpu
