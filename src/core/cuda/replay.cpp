#include "core/cuda/replay.h"

#include <memory>
#include <utility>

namespace halo::cuda {

Event::Event() {
  check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "making an event");
}

Event::~Event() {
  cudaEventDestroy(event_);
}

void Event::record(cudaStream_t stream) const {
  check(cudaEventRecord(event_, stream), "marking a stream");
}

void Event::wait() const {
  check(cudaEventSynchronize(event_), "waiting for the GPU");
}

void Event::hold_back(cudaStream_t stream) const {
  check(cudaStreamWaitEvent(stream, event_), "ordering streams");
}

Stream::Stream() {
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
}

Stream::~Stream() {
  cudaStreamDestroy(stream_);
}

void Stream::order(cudaStream_t first, cudaStream_t second) const {
  event_.record(first);
  event_.hold_back(second);
}

Recording::~Recording() {
  if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
}

void Recording::begin(const Stream& recorder) {
  check(cudaStreamBeginCapture(recorder.get(), cudaStreamCaptureModeRelaxed), "recording");
}

void Recording::end(const Stream& recorder) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(recorder.get(), &graph), "recording");
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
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

void Recording::abandon(const Stream& recorder) {
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(recorder.get(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
}

void Recording::launch(cudaStream_t stream) const {
  check(cudaGraphLaunch(executable_, stream), "replaying");
}

void Replay::run(const Key& key, cudaStream_t& stream, const Stream& recorder,
                 const std::function<void()>& launches) {
  if (key != key_) {
    key_.reset();
    Recording::begin(recorder);
    const cudaStream_t target = std::exchange(stream, recorder.get());
    try {
      launches();
    } catch (...) {
      stream = target;
      Recording::abandon(recorder);
      throw;
    }
    stream = target;
    recording_.end(recorder);
    key_ = key;
  }
  recording_.launch(stream);
}

}  // namespace halo::cuda
