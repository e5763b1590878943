#pragma once

#include <memory>
#include <vector>

#include "stoker/comm/collective.h"
#include "stoker/comm/mpi.h"

namespace stoker {

/// Some ranks of a job, and the algorithms by which they exchange CPU tensors. Each function appends the stages of one
/// operation to a `Collective`. `Transport` describes the operations, whose parts may differ by one element here.
class Link {
 public:
  /// `members` are ranks of the job, and this process is one of them.
  explicit Link(std::vector<int> members);
  virtual ~Link() = default;

  int64_t rank() const { return rank_; }
  int64_t size() const { return std::ssize(members_); }
  /// Returns the part of a flat tensor that this rank owns.
  at::Tensor owned(const at::Tensor& tensor) const { return even_parts(tensor).of(rank_); }

  /// Each rank receives its part from all others, and adds them up in their order and in at least float32.
  void reduce_scatter(Collective& collective, const at::Tensor& tensor, WireDtype wire);
  virtual void all_reduce(Collective& collective, const at::Tensor& tensor, WireDtype wire);
  virtual void all_gather(Collective& collective, const at::Tensor& tensor) = 0;
  virtual void broadcast(Collective& collective, const at::Tensor& tensor) = 0;
  /// Works like `Transport::all_to_all`, but leaves this rank's own part alone.
  virtual void exchange(Collective& collective, const Parts& sent, const Parts& received) = 0;

 protected:
  Parts even_parts(const at::Tensor& tensor) const;
  int in_job(int64_t rank) const { return members_[static_cast<size_t>(rank)]; }

 private:
  std::vector<int> members_;
  int64_t rank_;
};

/// A link made of the messenger's sends and receives. Ranks on one machine use it, as they do not need MPI.
class DirectLink final : public Link {
 public:
  using Link::Link;

  void all_gather(Collective& collective, const at::Tensor& tensor) override;
  /// Passes the tensor down a binomial tree.
  void broadcast(Collective& collective, const at::Tensor& tensor) override;
  void exchange(Collective& collective, const Parts& sent, const Parts& received) override;

  /// All-reduces by recursive doubling: in each of log2(size) rounds, pairs of ranks swap their whole sums. That is
  /// half the rounds of `all_reduce`, and so it is faster for a small tensor, also between machines.
  void all_reduce_small(Collective& collective, const at::Tensor& tensor) const;
};

/// A link that runs MPI's own collectives, for ranks on several machines. All members must construct it together.
class MpiLink final : public Link {
 public:
  explicit MpiLink(const std::vector<int>& members) : Link(members), communicator_(mpi().communicator(members)) {}

  void all_reduce(Collective& collective, const at::Tensor& tensor, WireDtype wire) override;
  void all_gather(Collective& collective, const at::Tensor& tensor) override;
  void broadcast(Collective& collective, const at::Tensor& tensor) override;
  void exchange(Collective& collective, const Parts& sent, const Parts& received) override;

 private:
  /// Appends a stage that calls `start`. MPI matches collectives by their order, and earlier stages end at different
  /// times on each rank. So the stage waits until all that were appended before it have started.
  void in_turn(Collective& collective, int64_t bytes_sent, std::function<Messenger::Request()> start);

  std::unique_ptr<Mpi::Communicator> communicator_;
  int64_t appended_ = 0;
  int64_t started_ = 0;
};

}  // namespace stoker
