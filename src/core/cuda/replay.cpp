#include "core/cuda/replay.h"

#include <exception>
#include <memory>
#include <utility>

namespace halo::cuda {

Stream::Stream() {
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
  check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "making an event");
}

Stream::~Stream() {
  cudaEventDestroy(event_);
  cudaStreamDestroy(stream_);
}

void Stream::order(cudaStream_t first, cudaStream_t second) const {
  check(cudaEventRecord(event_, first), "ordering streams");
  check(cudaStreamWaitEvent(second, event_), "ordering streams");
}

Replay::~Replay() {
  if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
}

void Replay::run(const Key& key, cudaStream_t& stream, const Stream& recorder,
                 const std::function<void()>& launches) {
  if (executable_ == nullptr || key != key_) {
    key_.clear();
    check(cudaStreamBeginCapture(recorder.get(), cudaStreamCaptureModeRelaxed), "recording");
    const cudaStream_t target = std::exchange(stream, recorder.get());
    std::exception_ptr failure;
    try {
      launches();
    } catch (...) {
      failure = std::current_exception();
    }
    stream = target;
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(recorder.get(), &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    check(status, "recording");
    adopt(graph);
    key_ = key;
  }
  check(cudaGraphLaunch(executable_, stream), "replaying");
}

void Replay::adopt(cudaGraph_t graph) {
  if (executable_ != nullptr) {
    // After a list build only sizes and addresses differ, and patching those is cheap.
    cudaGraphExecUpdateResultInfo outcome{};
    if (cudaGraphExecUpdate(executable_, graph, &outcome) == cudaSuccess) return;
    cudaGetLastError();
    cudaGraphExecDestroy(executable_);
    executable_ = nullptr;
  }
  check(cudaGraphInstantiate(&executable_, graph, 0), "preparing a replay");
}

}  // namespace halo::cuda
