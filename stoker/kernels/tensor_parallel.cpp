#include "stoker/kernels/tensor_parallel.h"

#include "stoker/base/error.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels {
namespace {

/// An all-reduce in the forward or in the backward pass, and the identity in the other.
class AllReduceInOnePass final : public Op {
 public:
  AllReduceInOnePass(Group group, bool sums_forward)
      : Op(sums_forward ? "all_reduce" : "copy_to_ranks"), group_(std::move(group)), sums_forward_(sums_forward) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override {
    return sums_forward_ ? sum(inputs[0]) : inputs[0].detach();
  }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override {
    return {sums_forward_ ? gradient : sum(gradient)};
  }

 private:
  at::Tensor sum(const at::Tensor& own) const {
    at::Tensor total = own.clone(at::MemoryFormat::Contiguous);
    group_.all_reduce(total.view(-1))->wait();
    return total;
  }

  Group group_;
  bool sums_forward_;
};

}  // namespace

Division Division::of(const Group& group, const std::string& key, int64_t count, int64_t size) {
  if (count < group.size())
    throw OptionError(key, "must be at least parallel.tensor, {}, so that each rank gets some; got {}", group.size(),
                      count);
  const Range own = Range{0, count}.part(group.rank(), group.size());
  return {group, count * size, {own.begin * size, own.end * size}};
}

at::Tensor copy_to_tensor_group(const at::Tensor& x, const Group& group) {
  return group.size() == 1 ? x : apply(c10::make_intrusive<AllReduceInOnePass>(group, /*sums_forward=*/false), {x});
}

at::Tensor reduce_from_tensor_group(const at::Tensor& x, const Group& group) {
  return group.size() == 1 ? x : apply(c10::make_intrusive<AllReduceInOnePass>(group, /*sums_forward=*/true), {x});
}

at::Tensor all_gather_stacked(const at::Tensor& x, const Group& group) {
  std::vector<int64_t> shape = x.sizes().vec();
  shape.insert(shape.begin(), group.size());
  const at::Tensor all = x.detach().expand(shape).contiguous();
  group.all_gather(all.view(-1))->wait();
  return all;
}

at::Tensor gather_from_tensor_group(const at::Tensor& x, const Division& columns) {
  if (!columns.is_divided()) return x;
  return reduce_from_tensor_group(at::constant_pad_nd(x, {columns.own.begin, columns.whole - columns.own.end}),
                                  columns.group);
}

}  // namespace stoker::kernels
