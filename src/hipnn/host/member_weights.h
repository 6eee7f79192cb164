#pragma once

#include "core/evaluator.h"

namespace halo::hipnn {

/// The share of each member in the energy that was asked for. Members with none are not evaluated.
struct MemberWeights {
  int members = 1;
  int chosen = Request::kMean;

  double operator[](int member) const {
    if (chosen == Request::kMean) return 1.0 / members;
    return member == chosen ? 1 : 0;
  }
};

}  // namespace halo::hipnn
