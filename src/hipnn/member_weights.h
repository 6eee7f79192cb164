#pragma once

#include <string>

#include "core/error.h"
#include "core/evaluator.h"
#include "hipnn/parameters.h"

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

inline MemberWeights member_weights(const Parameters& parameters, const Request& request) {
  if (request.member < Request::kMean || request.member >= parameters.members) {
    throw Error("the model has no member " + std::to_string(request.member));
  }
  return {parameters.members, request.member};
}

}  // namespace halo::hipnn
