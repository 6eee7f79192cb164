// Small systems are bound by launches, so a stretch of kernels is recorded once and then replayed.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "core/cuda/runtime.h"

namespace halo::cuda {

/// A point in a stream's work.
class Event {
 public:
  Event();
  ~Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void record(cudaStream_t stream) const;
  /// Makes the host wait for that point.
  void wait() const;
  /// Makes later work on `stream` wait for it.
  void hold_back(cudaStream_t stream) const;

 private:
  cudaEvent_t event_ = nullptr;
};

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

  Event event_;
  cudaStream_t stream_ = nullptr;
};

/// The work that was put on a stream between `begin` and `end`, as a CUDA graph.
class Recording {
 public:
  Recording() = default;
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  static void begin(const Stream& recorder);
  /// Replaces what it held before.
  void end(const Stream& recorder);
  /// In place of `end`, or after it has failed.
  static void abandon(const Stream& recorder);
  void launch(cudaStream_t stream) const;

 private:
  cudaGraphExec_t executable_ = nullptr;
};

class Replay {
 public:
  /// Everything that the launches depend on: addresses, sizes and flags.
  using Key = std::vector<std::uintptr_t>;

  /// Does the work that `launches` would put on `stream`. If `key` has changed they are recorded
  /// anew, and meanwhile `stream` is set to the recorder's, as the default stream cannot record.
  void run(const Key& key, cudaStream_t& stream, const Stream& recorder,
           const std::function<void()>& launches);

  /// Whether the last call of this function had the same key.
  bool comes_again(const Key& key) { return std::exchange(last_asked_, key) == key; }

 private:
  std::optional<Key> key_, last_asked_;
  Recording recording_;
};

}  // namespace halo::cuda
