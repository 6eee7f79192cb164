#include "core/cuda/replay.h"

#include <memory>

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

void Replay::run(const Key& key, cudaStream_t stream, const Stream& recorder,
                 const std::function<void(cudaStream_t)>& launches) {
  if (executable_ == nullptr || key != key_) {
    key_.clear();
    check(cudaStreamBeginCapture(recorder.get(), cudaStreamCaptureModeRelaxed), "recording");
    cudaGraph_t graph = nullptr;
    try {
      launches(recorder.get());
    } catch (...) {
      if (cudaStreamEndCapture(recorder.get(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check(cudaStreamEndCapture(recorder.get(), &graph), "recording");
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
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
