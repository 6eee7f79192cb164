#pragma once

#include <memory>

#include "core/evaluator.h"
#include "core/settings.h"
#include "hipnn/parameters.h"

namespace halo::hipnn {

/// Runs the reference or the CPU kernels. `parameters` must outlive it.
std::unique_ptr<Evaluator> make_host_evaluator(const Parameters& parameters,
                                               const Settings& settings);

}  // namespace halo::hipnn
