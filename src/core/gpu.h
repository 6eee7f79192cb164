// What host code needs of the GPU, without a CUDA header. A build without CUDA has no GPUs.
#pragma once

#include <memory>
#include <string>

#include "core/evaluator.h"
#include "core/settings.h"

namespace halo {

struct GpuSurvey {
  int count = 0;        ///< visible GPUs; 0 also where there is no driver or no CUDA in the build
  std::string why_not;  ///< says why, when `count` is 0
};

GpuSurvey survey_gpus();

struct GpuIdentity {
  std::string name;
  std::string uuid;  ///< tells which ranks share a GPU, whatever ordinal each sees it under
};

GpuIdentity identify_gpu(int cuda_device);

/// Wraps a GPU evaluator so that it takes host arrays and a halo that moves host rows.
std::unique_ptr<Evaluator> stage_through_host(std::unique_ptr<Evaluator> on_device,
                                              const Settings& settings);

}  // namespace halo
