#pragma once

#include "core/portable.h"

namespace halo::hipnn {

/// An atom's hierarchicality is the sum of this over the successive terms of its energy.
HALO_INLINE double hierarchy_share(double term, double previous) {
  return term * term > 0 ? term * term / (term * term + previous * previous) : 0;
}

}  // namespace halo::hipnn
