// Stands in for hipnn/cuda in a build without CUDA.
#include "core/error.h"
#include "core/gpu.h"
#include "hipnn/cuda_evaluator.h"

namespace halo::hipnn {

std::unique_ptr<Evaluator> make_cuda_evaluator(const Parameters& /*parameters*/,
                                               const Settings& /*settings*/) {
  throw Error(survey_gpus().why_not);
}

}  // namespace halo::hipnn
