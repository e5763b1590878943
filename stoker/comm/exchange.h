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

/// Messages to and from other ranks that are under way together. Knowing each one's peer is what lets a
/// timeout name the rank that hangs.
class Exchange {
 public:
  explicit Exchange(int tag) : tag_(tag) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Peers are ranks of the job. The memory must stay until the exchange is done.
  void send(int peer, std::span<const char> bytes);
  void receive(int peer, std::span<char> bytes);

  bool poll();
  /// Throws if another rank reports a failure, or one stays silent for the job's timeout.
  void wait();

 private:
  struct Message {
    int peer;
    Messenger::Request request;
  };

  int tag_;
  std::vector<Message> pending_;
};

}  // namespace stoker
