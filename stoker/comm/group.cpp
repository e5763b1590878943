#include "stoker/comm/group.h"

#include "stoker/base/error.h"
#include "stoker/comm/mpi_transport.h"
#include "stoker/comm/nccl_transport.h"

namespace stoker {
namespace {

class Done final : public Work {
 public:
  bool poll() override { return true; }
  void wait() override {}
  int64_t scratch_bytes() const override { return 0; }
};

class Alone final : public Transport {
 public:
  std::unique_ptr<Work> reduce_scatter(const at::Tensor& /*tensor*/, Wire /*wire*/) override {
    return std::make_unique<Done>();
  }
  std::unique_ptr<Work> all_gather(const at::Tensor& /*tensor*/) override { return std::make_unique<Done>(); }
  std::unique_ptr<Work> all_reduce(const at::Tensor& /*tensor*/, Wire /*wire*/) override {
    return std::make_unique<Done>();
  }
  std::unique_ptr<Work> broadcast(const at::Tensor& /*tensor*/) override { return std::make_unique<Done>(); }
};

}  // namespace

struct Group::Links {
  MpiTransport host;
  std::unique_ptr<Transport> gpu;
};

Group::Group(Place place, Place on_host)
    : place_(place), on_host_(on_host), links_(place.size > 1 ? std::make_shared<Links>() : nullptr) {}

Group Group::duplicate() const { return {place_, on_host_}; }

void Group::connect(at::Device device) const {
  if (links_ && !device.is_cpu() && !links_->gpu) links_->gpu = make_nccl_transport(*this, device);
}

std::unique_ptr<Work> Group::reduce_scatter(const at::Tensor& tensor, Wire wire) const {
  return transport(tensor).reduce_scatter(tensor, wire);
}

std::unique_ptr<Work> Group::all_gather(const at::Tensor& tensor) const { return transport(tensor).all_gather(tensor); }

std::unique_ptr<Work> Group::all_reduce(const at::Tensor& tensor, Wire wire) const {
  return transport(tensor).all_reduce(tensor, wire);
}

std::unique_ptr<Work> Group::broadcast(const at::Tensor& tensor) const { return transport(tensor).broadcast(tensor); }

std::vector<Json> Group::gather(const Json& value) const {
  if (!links_) return {value};
  std::vector<Json> values;
  for (const std::vector<uint8_t>& bytes : links_->host.gather(Json::to_cbor(value)))
    values.push_back(Json::from_cbor(bytes));
  return values;
}

Transport& Group::transport(const at::Tensor& tensor) const {
  static Alone alone;
  if (tensor.dim() != 1 || !tensor.is_contiguous()) {
    throw Error("a collective needs a flat, contiguous tensor; got {} with strides {}", tensor.sizes().vec(),
                tensor.strides().vec());
  }
  if (!links_) return alone;
  if (tensor.is_cpu()) return links_->host;
  if (!links_->gpu) throw Error("a collective on {} needs Group::connect first", tensor.device().str());
  return *links_->gpu;
}

}  // namespace stoker
