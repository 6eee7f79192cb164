#include "capi/batch/runner.h"
#include "core/error.h"

namespace halo::batch {

std::unique_ptr<Runner> make_cuda_runner(const Settings& /*settings*/) {
  throw Error("this build of pair_halo has no CUDA");
}

}  // namespace halo::batch
