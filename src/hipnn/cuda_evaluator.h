#pragma once

#include <memory>

#include "core/evaluator.h"
#include "core/settings.h"
#include "hipnn/parameters.h"

namespace halo::hipnn {

/// Throws in a build without CUDA.
std::unique_ptr<Evaluator> make_cuda_evaluator(const Parameters& parameters,
                                               const Settings& settings);

}  // namespace halo::hipnn
