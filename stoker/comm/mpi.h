#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/comm/messenger.h"

namespace stoker {

/// A `Messenger` that uses MPI, for ranks that `mpirun` or `srun` started.
///
/// It is implemented in a plug-in, because merely loading Open MPI's network libraries takes up to half a second and
/// patches the C library's `mmap`. A job on one machine avoids both.
class Mpi : public Messenger {
 public:
  /// The arguments of a collective for one buffer. They must stay valid until the collective is done.
  struct Buffer {
    void* data;
    int element_bytes;
    int count;                 ///< The elements in the whole buffer.
    std::vector<int> counts;   ///< The elements for each rank, if the collective has a part for each.
    std::vector<int> offsets;  ///< Where those start.
  };

  /// MPI's own non-blocking collectives, which all of a communicator's ranks must start in the same order. They cannot
  /// be cancelled.
  class Communicator {
   public:
    virtual ~Communicator() = default;
    /// Sums floats or doubles in place by Rabenseifner's algorithm, whose order depends only on the sizes.
    virtual Request all_reduce(const Buffer& buffer) = 0;
    virtual Request all_gather(const Buffer& buffer) = 0;
    virtual Request all_to_all(const Buffer& sent, const Buffer& received) = 0;
    virtual Request broadcast(const Buffer& buffer) = 0;
  };

  /// Creates a communicator of some ranks of the job. It blocks until all of those have called it.
  virtual std::unique_ptr<Communicator> communicator(const std::vector<int>& ranks) = 0;

  virtual std::string version() const = 0;
  virtual std::string library_file() const = 0;
};

/// Returns the MPI messenger, and loads its plug-in on first use.
Mpi& mpi();

}  // namespace stoker

/// The plug-in's only export.
extern "C" stoker::Mpi* stoker_mpi();
