// Attention, computed for one head of one sequence at a time. The scores exist only for one block of queries and
// the keys that those can see, and the backward pass recomputes them. Only the inputs are saved for the backward pass.
#include <cmath>
#include <optional>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/cpu/small_products.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

constexpr int64_t kQueriesAtOnce = 48;

/// The relative position embeddings r_ij, which are added to both the keys and the values. If the table is undefined,
/// the methods do nothing.
class RelativePositions {
 public:
  explicit RelativePositions(const at::Tensor& table) : distances_(table.defined() ? table.size(0) : 0) {
    if (distances_ == 0) return;
    table_.pack({floats(table), table.size(1), 1}, distances_, table.size(1));
    transposed_.pack({floats(table), 1, table.size(1)}, table.size(1), distances_);
  }

  /// Computes pairs[i][j] += a[i] · r_ij for the block of queries that starts at `first`.
  void add_scores(simd::Strided a, int64_t first, Scratch& pairs) {
    if (distances_ == 0) return;
    transposed_.multiply(a, pairs.rows(), by_distance_);
    for_each_pair(first, pairs, [](float& pair, float term) { pair += term; });
  }

  /// Computes out[i] += Σ_j pairs[i][j] · r_ij, unless `out` is null. If `a` is given, it also computes dr_ij +=
  /// pairs[i][j] · a[i].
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

/// The rows of one sequence's queries, and the rows of the keys and values that they attend to.
struct SequenceRows {
  Range queries;
  Range keys;
  Arithmetic arithmetic = Arithmetic::kFloat32;
};

/// One key head of one sequence, with the query heads that share it.
struct KeyHead {
  SequenceRows rows;
  int64_t number = 0;
};

/// The queries are the first columns of one matrix, and the keys and values are the last columns of another. For
/// self-attention, both are the same matrix.
struct AttentionOperands {
  at::Tensor queries;
  at::Tensor keys_and_values;
};

/// The buffers with which one thread processes one key head after another, each with the query heads that share it. The
/// alignment prevents false sharing. A head is a narrow strip of a wide matrix, which the hardware does not prefetch,
/// so the products prefetch the strips that will be copied next.
class alignas(64) HeadWorker {
 public:
  HeadWorker(const AttentionOperands& x, const at::Tensor& relative, int64_t hidden, const Attention& attention,
             const RowMasks& masks)
      : x_(x),
        masks_(masks),
        relative_(relative),
        causal_(attention.causal),
        window_(attention.window.value_or(std::numeric_limits<int32_t>::max())),
        group_(attention.heads / attention.key_heads()),
        size_(hidden / attention.heads),
        key_width_(attention.key_heads() * size_),
        scale_(1 / std::sqrt(static_cast<float>(size_))) {}

  /// Starts on `key_head`. `next` is the one that will probably follow.
  void select(const KeyHead& key_head, const KeyHead& next) {
    next_ = next;
    rows_ = key_head.rows.queries;
    key_rows_ = key_head.rows.keys;
    heads_ = {key_head.number * group_, (key_head.number + 1) * group_};
    key_column_ = column_of(key_head);
    for (Factor* factor : {&keys_transposed_, &keys_, &values_, &block_}) factor->use(key_head.rows.arithmetic);
    load(x_.keys_and_values, key_rows_, key_column_, k_);
    load(x_.keys_and_values, key_rows_, key_column_ + key_width_, v_);
    keys_transposed_.pack_transposed(k_);
  }

  void forward(const at::Tensor& y) {
    values_.pack(v_);
    for (int64_t head = heads_.begin; head < heads_.end; ++head) {
      load(x_.queries, rows_, head * size_, q_);
      out_.reset(rows_.size(), size_);
      for (int64_t first = 0; first < rows_.size(); first += kQueriesAtOnce) {
        const Range keys = find_probabilities(head, first);
        for (int64_t i = 0; i < p_.rows() && masks_.is_on(); ++i)
          simd_.drop(p_[i], p_.columns(), mask(head, first + i, keys), p_[i]);
        values_.add_product(p_.from(0), p_.rows(), keys, out_[first],
                            {next_queries(x_.queries, head, first), own_queries(y, head, first)});
        relative_.add_sums(p_, first, out_[first]);
      }
      store(out_, y, rows_, head * size_);
    }
  }

  void backward(const at::Tensor& dy, const AttentionOperands& dx, float* drelative) {
    keys_.pack(k_);
    values_.pack_transposed(v_);
    for (Scratch* gradient : {&dk_, &dv_}) gradient->reset(key_rows_.size(), size_);
    for (int64_t head = heads_.begin; head < heads_.end; ++head) {
      load(x_.queries, rows_, head * size_, q_);
      load(dy, rows_, head * size_, out_);
      dq_.reset(rows_.size(), size_);
      for (int64_t first = 0; first < rows_.size(); first += kQueriesAtOnce)
        backward_block(head, first, dy, dx, drelative);
      store(dq_, dx.queries, rows_, head * size_);
    }
    store(dk_, dx.keys_and_values, key_rows_, key_column_);
    store(dv_, dx.keys_and_values, key_rows_, key_column_ + key_width_);
  }

 private:
  void backward_block(int64_t head, int64_t first, const at::Tensor& dy, const AttentionOperands& dx,
                      float* drelative) {
    const Range keys = find_probabilities(head, first);
    values_.multiply(out_.from(first), p_.rows(), keys, dscores_,
                     {next_queries(x_.queries, head, first), next_queries(dy, head, first)});
    relative_.add_scores(out_.from(first), first, dscores_);
    for (int64_t i = 0; i < p_.rows(); ++i)
      simd_.softmax_gradient(p_[i], dscores_[i], p_.columns(), scale_, mask(head, first + i, keys));

    block_.pack(out_.from(first), p_.rows(), size_);
    block_.add_product(p_.transposed(), keys.size(), dv_[keys.begin],
                       keys_and_values(dx.keys_and_values, key_rows_, key_column_, head, first));
    relative_.add_sums(p_, first, nullptr, &block_, drelative);
    block_.pack(q_.from(first), p_.rows(), size_);
    block_.add_product(dscores_.transposed(), keys.size(), dk_[keys.begin]);
    keys_.add_product(dscores_.from(0), p_.rows(), keys, dq_[first], {own_queries(dx.queries, head, first)});
    relative_.add_sums(dscores_, first, dq_[first], &block_, drelative);
  }

  /// Returns the keys that a query attends to.
  Range seen_by(int64_t query) const {
    return causal_ ? Range{query + 1 - window_, query + 1}.overlap({0, key_rows_.size()}) : Range{0, key_rows_.size()};
  }

  /// Fills `p_` for the block of queries that starts at `first`, and returns the keys that its columns stand for.
  Range find_probabilities(int64_t head, int64_t first) {
    const int64_t count = std::min(kQueriesAtOnce, rows_.size() - first);
    const int64_t panel = simd::panel_kernels().width;
    const Range keys{seen_by(first).begin / panel * panel, seen_by(first + count - 1).end};
    keys_transposed_.multiply(q_.from(first), count, keys, p_,
                              keys_and_values(x_.keys_and_values, next_.rows.keys, column_of(next_), head, first));
    relative_.add_scores(q_.from(first), first, p_);
    for (int64_t i = 0; i < count; ++i) {
      const Range seen = seen_by(first + i).shifted(-keys.begin);
      std::fill(p_[i], p_[i] + seen.begin, 0.0F);
      simd_.softmax(p_[i] + seen.begin, seen.size(), scale_);
      std::fill(p_[i] + seen.end, p_[i] + p_.columns(), 0.0F);
    }
    return keys;
  }

  RowMask mask(int64_t head, int64_t query, Range keys) const {
    return masks_[rows_.begin + query].for_head(head).from_column(keys.begin);
  }

  int64_t column_of(const KeyHead& key_head) const {
    return x_.keys_and_values.size(1) - 2 * key_width_ + key_head.number * size_;
  }

  /// Returns the share of a strip that the block of queries from `first` on prefetches.
  simd::Upcoming share_of(const at::Tensor& matrix, Range rows, int64_t column, int64_t first) const {
    const int64_t bytes = matrix.element_size();
    const simd::Upcoming strip{(row_of(matrix, rows.begin) + column).as<char>(), rows.size(), size_ * bytes,
                               matrix.size(1) * bytes};
    return strip.share(first / kQueriesAtOnce, ceil_div(rows_.size(), kQueriesAtOnce));
  }
  simd::Upcoming own_queries(const at::Tensor& matrix, int64_t head, int64_t first) const {
    return share_of(matrix, rows_, head * size_, first);
  }
  simd::Upcoming next_queries(const at::Tensor& matrix, int64_t head, int64_t first) const {
    return heads_.contains(head + 1) ? own_queries(matrix, head + 1, first)
                                     : share_of(matrix, next_.rows.queries, next_.number * group_ * size_, first);
  }
  /// Keys and values are copied after the last query head, so only that one prefetches them.
  simd::Lookahead keys_and_values(const at::Tensor& matrix, Range rows, int64_t column, int64_t head,
                                  int64_t first) const {
    if (heads_.contains(head + 1)) return {};
    return {share_of(matrix, rows, column, first), share_of(matrix, rows, column + key_width_, first)};
  }

  /// Copies the head that starts at `column` out of some rows of a matrix.
  void load(const at::Tensor& matrix, Range rows, int64_t column, Scratch& to) const {
    to.reshape(rows.size(), size_);
    const simd::Numbers from = row_of(matrix, rows.begin) + column;
    for (int64_t i = 0, stride = matrix.size(1); i < rows.size(); ++i) simd_.copy(from + i * stride, size_, to[i]);
  }

  void store(Scratch& from, const at::Tensor& matrix, Range rows, int64_t column) const {
    const simd::Numbers to = row_of(matrix, rows.begin) + column;
    for (int64_t i = 0, stride = matrix.size(1); i < rows.size(); ++i) simd_.copy(from[i], size_, to + i * stride);
  }

  const simd::RowKernels& simd_ = simd::row_kernels();
  const AttentionOperands& x_;
  const RowMasks& masks_;
  RelativePositions relative_;
  bool causal_;
  int64_t window_;
  int64_t group_;
  int64_t size_;
  int64_t key_width_;
  float scale_;

  KeyHead next_;
  Range rows_;
  Range key_rows_;
  Range heads_;
  int64_t key_column_ = 0;
  // In the backward pass, `out_` holds the gradient of the output.
  Scratch q_, k_, v_, out_, p_, dscores_, dq_, dk_, dv_;
  Factor keys_transposed_, keys_, values_, block_;
};

/// The inputs are the queries, the relative position table, and the keys and values. The last input is undefined if the
/// keys and values are in the same matrix as the queries.
class AttentionOp final : public Op {
 public:
  AttentionOp(const Attention& attention, const at::Tensor& key_offsets, int64_t hidden)
      : Op("attention"),
        attention_{.heads = attention.heads,
                   .causal = attention.causal,
                   .kv_heads = attention.kv_heads,
                   .window = attention.window},
        masks_(attention.dropout),
        hidden_(hidden) {
    const auto queries = attention.queries.offsets().accessor<int64_t, 1>();
    const auto keys = key_offsets.accessor<int64_t, 1>();
    for (int64_t i = 1; i < queries.size(0); ++i) {
      const Arithmetic arithmetic = arithmetic_for(keys[i] - keys[i - 1], hidden / attention.heads);
      if (queries[i] > queries[i - 1])
        sequences_.push_back({{queries[i - 1], queries[i]}, {keys[i - 1], keys[i]}, arithmetic});
    }
    uses_all_keys_ = std::ssize(sequences_) == queries.size(0) - 1;
  }

  int64_t flops(const Tensors& /*inputs*/) const override {
    int64_t pairs = 0;
    for (const SequenceRows& rows : sequences_) pairs += rows.queries.size() * rows.keys.size();
    return 4 * pairs * hidden_;
  }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor y = inputs[0].new_empty({inputs[0].size(0), hidden_});
    for_each_head(inputs, [&](HeadWorker& head, int64_t /*number*/) { head.forward(y); });
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [queries, relative, separate_kv] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dy = gradient.contiguous();
    const at::Tensor dqueries = at::empty_like(queries);
    const at::Tensor dseparate_kv = separate_kv.defined() ? at::empty_like(separate_kv) : separate_kv;
    if (!uses_all_keys_) dseparate_kv.zero_();
    const AttentionOperands dx = operands(dqueries, dseparate_kv);
    const at::Tensor parts =
        relative.defined() ? relative.new_zeros({std::ssize(sequences_) * attention_.key_heads(), relative.numel()})
                           : at::Tensor();
    for_each_head(saved, [&](HeadWorker& head, int64_t number) {
      head.backward(dy, dx, parts.defined() ? floats(parts, number * parts.size(1)) : nullptr);
    });
    const GradientSink drelative(relative);
    if (drelative.is_wanted()) drelative.buffer().add_(parts.sum(0).view_as(relative));
    return {dqueries, drelative.result(), dseparate_kv};
  }

 private:
  static AttentionOperands operands(const at::Tensor& queries, const at::Tensor& separate_kv) {
    return {queries, separate_kv.defined() ? separate_kv : queries};
  }

  /// Calls `body(head, number)` in parallel for each key head of each sequence. No two heads write to the same memory.
  template <class Body>
  void for_each_head(const Tensors& inputs, const Body& body) const {
    const AttentionOperands x = operands(inputs[0], inputs[2]);
    const int64_t heads = attention_.key_heads();
    const int64_t count = std::ssize(sequences_) * heads;
    const auto key_head = [&](int64_t number) {
      return KeyHead{sequences_[static_cast<size_t>(number / heads)], number % heads};
    };
    std::vector<std::optional<HeadWorker>> workers(static_cast<size_t>(at::get_num_threads()));
    parallel_dynamic(inputs[0].device(), std::ssize(workers), count, [&](int64_t thread, int64_t number) {
      std::optional<HeadWorker>& worker = workers[static_cast<size_t>(thread)];
      HeadWorker& head = worker ? *worker : worker.emplace(x, inputs[1], hidden_, attention_, masks_);
      head.select(key_head(number), key_head(std::min(number + 1, count - 1)));
      body(head, number);
    });
  }

  Attention attention_;  // Only the settings; the tensors are not kept.
  RowMasks masks_;
  int64_t hidden_;
  std::vector<SequenceRows> sequences_;
  bool uses_all_keys_;
};

}  // namespace

at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
  return apply(c10::make_intrusive<AttentionOp>(attention, attention.queries.offsets(),
                                                attention.heads * attention.head_size(qkv)),
               {qkv.contiguous(), contiguous(relative), {}});
}

at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention) {
  return apply(c10::make_intrusive<AttentionOp>(attention, keys.offsets(), queries.size(1)),
               {queries.contiguous(), {}, keys_and_values.contiguous()});
}

}  // namespace stoker::kernels::cpu
