#include "capi/batch/runner.h"
#include "core/cuda/device_scope.h"
#include "core/cuda/warp.cuh"

namespace halo::batch {
namespace {

/// Any pass of passes.h. A thread for each item.
__global__ void __launch_bounds__(cuda::kBlock) run_pass(Pass pass, View view) {
  const std::int64_t item = cuda::thread_in_grid();
  if (item < items_of(pass, view)) run_item(pass, view, static_cast<int>(item));
}

class CudaRunner final : public Runner {
 public:
  explicit CudaRunner(const Settings& settings)
      : device_(settings.cuda_device), memory_(cuda::stream_of(settings)) {}

  void enter(const std::function<void()>& work) const override {
    const cuda::DeviceScope scope(device_);
    work();
  }
  const Memory& memory() const override { return memory_; }

  void run(Pass pass, const View& view) const override {
    cuda::launch(run_pass, cuda::thread_each(items_of(pass, view)), memory_.stream, pass, view);
  }

 private:
  int device_;
  cuda::GpuMemory memory_;
};

}  // namespace

std::unique_ptr<Runner> make_cuda_runner(const Settings& settings) {
  return std::make_unique<CudaRunner>(settings);
}

}  // namespace halo::batch
