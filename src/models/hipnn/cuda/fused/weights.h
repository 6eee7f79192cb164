#pragma once

#include "models/hipnn/backend.h"
#include "models/hipnn/cuda/fused/job.h"

namespace halo::hipnn::gpu::fused {

/// Owns the arrays of `Weights`.
class StoredWeights {
 public:
  StoredWeights(const Shape& shape, const BlockRole& role);

  /// With the seed that the step's way back starts from.
  Weights view(const Step& step) const;

 private:
  cuda::DeviceBuffer<float> v_, reduction_, dense_, bias_;
  cuda::DeviceBuffer<float> energy_seed_, charge_seed_, moment_seed_;
  float phi_at_zero_;
  float eps_;
};

}  // namespace halo::hipnn::gpu::fused
