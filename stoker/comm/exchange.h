#pragma once

#include <ATen/ATen.h>

#include <cstdint>
#include <span>
#include <vector>

#include "stoker/comm/messenger.h"

namespace stoker {

inline std::span<char> bytes_of(const at::Tensor& tensor) {
  return {static_cast<char*>(tensor.data_ptr()), tensor.nbytes()};
}

template <class T>
std::span<char> bytes_of(T* data, size_t count) {
  return {reinterpret_cast<char*>(data), count * sizeof(T)};
}

/// A batch of non-blocking sends and receives that are in flight together.
class Exchange {
 public:
  explicit Exchange(int tag) : tag_(tag) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Starts a send or a receive. `peer` is a rank of the job. The memory must stay valid until the exchange is done.
  void send(int peer, std::span<const char> bytes);
  void receive(int peer, std::span<char> bytes);

  /// Makes progress without blocking, and returns whether all messages are done.
  bool poll();
  /// Blocks until all messages are done; see `wait_until`.
  void wait();

 private:
  int tag_;
  std::vector<Messenger::Request> pending_;
};

}  // namespace stoker
