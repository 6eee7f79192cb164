#include "core/cuda/device_scope.h"

#include <cuda.h>

#include "core/cuda/runtime.h"
#include "core/gpu.h"

namespace halo {
namespace cuda {
namespace {

/// A function of the driver, fetched through the runtime so that nothing links the driver.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), name);
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), name);
#endif
  return reinterpret_cast<Function*>(function);
}

struct Contexts {
  decltype(&cuCtxGetCurrent) get = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Contexts& contexts() {
  static const Contexts functions;
  return functions;
}

class ScopedEvaluator final : public Evaluator {
 public:
  ScopedEvaluator(int device, const MakeEvaluator& make) : device_(device) {
    const DeviceScope scope(device_);
    inner_ = make();
  }
  ~ScopedEvaluator() override {
    try {
      const DeviceScope scope(device_);
      inner_.reset();
    } catch (const std::exception&) {
      // CUDA has shut down, as it does at exit, and has freed everything itself.
    }
  }
  ScopedEvaluator(const ScopedEvaluator&) = delete;
  ScopedEvaluator& operator=(const ScopedEvaluator&) = delete;

  void set_list(const NeighborList& list) override {
    const DeviceScope scope(device_);
    inner_->set_list(list);
  }
  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    const DeviceScope scope(device_);
    return inner_->evaluate(atoms, halo, request);
  }
  std::size_t memory_bytes() const override { return inner_->memory_bytes(); }

 private:
  int device_;
  std::unique_ptr<Evaluator> inner_;
};

}  // namespace

// The context is saved, not the ordinal. LAMMPS's GPU package makes contexts of its own, to which
// cudaSetDevice cannot return; and a caller that had none must not be given one on GPU 0.
DeviceScope::DeviceScope(int device) {
  CUcontext context = nullptr;
  contexts().get(&context);
  previous_context_ = context;
  check(cudaSetDevice(device), "selecting the GPU");
}

DeviceScope::~DeviceScope() {
  contexts().set(static_cast<CUcontext>(previous_context_));
}

}  // namespace cuda

void keep_gpu_current(int cuda_device) {
  CUcontext context = nullptr;
  cuda::contexts().get(&context);
  if (context == nullptr) cuda::check(cudaSetDevice(cuda_device), "selecting the GPU");
}

std::unique_ptr<Evaluator> make_on_gpu(int cuda_device, const MakeEvaluator& make) {
  return std::make_unique<cuda::ScopedEvaluator>(cuda_device, make);
}

}  // namespace halo
