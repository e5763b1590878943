#include "stoker/comm/messenger.h"

#include "stoker/comm/mpi.h"
#include "stoker/comm/shared_memory.h"

namespace stoker {

Messenger& messenger() {
  static Messenger& chosen = SharedMemory::is_inherited() ? shared_memory_messenger() : mpi();
  return chosen;
}

}  // namespace stoker
