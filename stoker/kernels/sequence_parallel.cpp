#include "stoker/kernels/sequence_parallel.h"

#include <algorithm>
#include <functional>

#include "stoker/kernels/op.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels {
namespace {

/// A linear map between the ranks' tensors, given as the two functions for its forward and its backward pass.
class Redistribution final : public Op {
 public:
  using Function = std::function<at::Tensor(const at::Tensor&)>;

  static at::Tensor run(std::string_view name, const at::Tensor& x, Function forward, Function backward) {
    return kernels::apply(c10::make_intrusive<Redistribution>(name, std::move(forward), std::move(backward)), {x});
  }

  Redistribution(std::string_view name, Function forward, Function backward)
      : Op(name), forward_(std::move(forward)), backward_(std::move(backward)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override { return forward_(inputs[0]); }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override { return {backward_(gradient)}; }

 private:
  Function forward_;
  Function backward_;
};

/// Returns the number of rows with the padding that gives all ranks equally many.
int64_t padded_count(int64_t count, const Group& group) { return ceil_div(count, group.size()) * group.size(); }

/// This copies the rows, so that they do not keep the whole matrix in memory.
at::Tensor copy_own_rows(const Group& group, const at::Tensor& x) {
  return slice(x, own_rows(x.size(0), group)).clone(at::MemoryFormat::Contiguous);
}

at::Tensor gather_all_rows(const Group& group, int64_t count, const at::Tensor& x) {
  const at::Tensor all = x.new_empty({padded_count(count, group), x.size(1)});
  slice(all, own_rows(count, group)).copy_(x);
  if (count > 0) group.all_gather(all.view(-1))->wait();
  return all.narrow(0, 0, count);
}

at::Tensor sum_own_rows(const Group& group, const at::Tensor& x) {
  const int64_t count = x.size(0);
  const at::Tensor all = x.new_empty({padded_count(count, group), x.size(1)});
  all.narrow(0, 0, count).copy_(x);
  if (count < all.size(0)) all.slice(0, count).zero_();
  if (count > 0) group.reduce_scatter(all.view(-1))->wait();
  return copy_own_rows(group, all.narrow(0, 0, count));
}

int64_t width_of(const std::vector<Range>& columns) {
  int64_t width = 0;
  for (const Range range : columns) width += range.size();
  return width;
}

/// Returns a buffer that has this rank's rows of each rank's columns, one rank after another.
Parts row_buffer(const Transposition& how, const at::Tensor& like) {
  const int64_t rows = own_rows(how.rows, how.group).size();
  std::vector<int64_t> sizes;
  std::ranges::transform(how.columns, std::back_inserter(sizes), [&](const auto& own) { return rows * width_of(own); });
  return Parts::of_sizes(like.new_empty({std::reduce(sizes.begin(), sizes.end())}), sizes);
}

/// Calls `use` with each range of columns of `x` [own rows, width], and with its place in a `row_buffer`.
template <class Use>
void for_each_range(const Transposition& how, const at::Tensor& x, const Parts& buffer, const Use& use) {
  for (int64_t rank = 0; const std::vector<Range>& columns : how.columns) {
    const at::Tensor part = buffer.of(rank++).view({x.size(0), width_of(columns)});
    for (int64_t first = 0; const Range range : columns) {
      use(x.narrow(1, range.begin, range.size()), part.narrow(1, first, range.size()));
      first += range.size();
    }
  }
}

/// Divides `x` [rows, own columns] into each rank's rows.
Parts by_rows(const Transposition& how, const at::Tensor& x) {
  std::vector<int64_t> sizes;
  for (const int64_t rank : Range{0, how.group.size()}.numbers())
    sizes.push_back(rows_of_rank(how.rows, rank, how.group.size()).size() * x.size(1));
  return Parts::of_sizes(x.view(-1), sizes);
}

at::Tensor send_columns(const Transposition& how, const at::Tensor& x) {
  const Parts sent = row_buffer(how, x);
  for_each_range(how, x, sent, [](const at::Tensor& columns, const at::Tensor& place) { place.copy_(columns); });
  at::Tensor own = x.new_empty({how.rows, width_of(how.columns.at(static_cast<size_t>(how.group.rank())))});
  if (how.rows > 0) how.group.all_to_all(sent, by_rows(how, own))->wait();
  return own;
}

at::Tensor send_rows(const Transposition& how, const at::Tensor& x) {
  const Parts received = row_buffer(how, x);
  if (how.rows > 0) how.group.all_to_all(by_rows(how, x.contiguous()), received)->wait();
  at::Tensor own = x.new_zeros({own_rows(how.rows, how.group).size(), how.width});
  for_each_range(how, own, received, [](const at::Tensor& columns, const at::Tensor& place) { columns.add_(place); });
  return own;
}

}  // namespace

Range rows_of_rank(int64_t count, int64_t rank, int64_t ranks) {
  const int64_t size = ceil_div(count, ranks);
  return {std::min(count, rank * size), std::min(count, (rank + 1) * size)};
}

at::Tensor all_gather_rows(const at::Tensor& x, int64_t count, const Group& group) {
  if (group.size() == 1) return x;
  return Redistribution::run("all_gather", x, std::bind_front(gather_all_rows, group, count),
                             std::bind_front(sum_own_rows, group));
}

at::Tensor reduce_scatter_rows(const at::Tensor& x, const Group& group) {
  if (group.size() == 1) return x;
  return Redistribution::run("reduce_scatter", x, std::bind_front(sum_own_rows, group),
                             std::bind_front(gather_all_rows, group, x.size(0)));
}

at::Tensor scatter_replicated_rows(const at::Tensor& x, const Group& group) {
  if (group.size() == 1) return x;
  return Redistribution::run("scatter", x, std::bind_front(copy_own_rows, group),
                             std::bind_front(gather_all_rows, group, x.size(0)));
}

at::Tensor replicate_rows(const at::Tensor& x, int64_t count, const Group& group) {
  if (group.size() == 1) return x;
  return Redistribution::run("all_gather", x, std::bind_front(gather_all_rows, group, count),
                             std::bind_front(copy_own_rows, group));
}

at::Tensor rows_to_columns(const at::Tensor& x, const Transposition& transposition) {
  if (transposition.group.size() == 1) return x;
  return Redistribution::run("all_to_all", x, std::bind_front(send_columns, transposition),
                             std::bind_front(send_rows, transposition));
}

at::Tensor columns_to_rows(const at::Tensor& x, const Transposition& transposition) {
  if (transposition.group.size() == 1) return x;
  return Redistribution::run("all_to_all", x, std::bind_front(send_rows, transposition),
                             std::bind_front(send_columns, transposition));
}

}  // namespace stoker::kernels
