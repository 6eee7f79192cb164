// Small systems are bound by launches, so a stretch of kernels is recorded once and then replayed.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/cuda/runtime.h"

namespace halo::cuda {

class Stream {
 public:
  Stream();
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  cudaStream_t get() const { return stream_; }
  /// Makes later work on this stream wait for what `other` holds now.
  void follow(cudaStream_t other) const { order(other, stream_); }
  /// Makes later work on `other` wait for what this stream holds now.
  void join(cudaStream_t other) const { order(stream_, other); }

 private:
  void order(cudaStream_t first, cudaStream_t second) const;

  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

class Replay {
 public:
  /// Everything that the launches depend on: addresses, sizes and flags.
  using Key = std::vector<std::uintptr_t>;

  Replay() = default;
  ~Replay();
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  /// Does the work that `launches` would put on `stream`. If `key` has changed they are recorded
  /// anew, and meanwhile `stream` is set to the recorder's, as the default stream cannot record.
  void run(const Key& key, cudaStream_t& stream, const Stream& recorder,
           const std::function<void()>& launches);

 private:
  void adopt(cudaGraph_t graph);

  Key key_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace halo::cuda
