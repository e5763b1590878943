#pragma once

#include "stoker/base/json.h"

namespace stoker {

/// The seconds that each part of a step took; see `PhaseTimer`.
struct Times {
  double data = 0;  ///< Waiting for the loader, or loading if it has no workers.
  double forward = 0;
  double backward = 0;       ///< This includes recomputation, and the communication that overlaps it.
  double communication = 0;  ///< Waiting for other ranks.
  double optimizer = 0;

  void add(const Times& other, double weight = 1) {
    for (const auto part : {&Times::data, &Times::forward, &Times::backward, &Times::communication, &Times::optimizer})
      this->*part += weight * other.*part;
  }

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Times, data, forward, backward, communication, optimizer)
};

}  // namespace stoker
