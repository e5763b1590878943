#pragma once

#include <string>

#include "stoker/comm/messenger.h"

namespace stoker {

/// A `Messenger` that uses MPI, for ranks that `mpirun` or `srun` started.
///
/// It is implemented in a plug-in, because merely loading Open MPI's network libraries takes up to half a second and
/// patches the C library's `mmap`. A job on one machine avoids both.
class Mpi : public Messenger {
 public:
  virtual std::string version() const = 0;
  virtual std::string library_file() const = 0;
};

/// Returns the MPI messenger, and loads its plug-in on first use.
Mpi& mpi();

}  // namespace stoker

/// The plug-in's only export.
extern "C" stoker::Mpi* stoker_mpi();
