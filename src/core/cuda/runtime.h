// Error checks and owning buffers over the CUDA runtime. Compiles without nvcc.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/settings.h"
#include "core/slack.h"

namespace halo::cuda {

/// Throws an `Error` that names `what` was being done.
void check(cudaError_t status, const char* what);

inline void check_launch(const char* kernel) {
  check(cudaGetLastError(), kernel);
}

inline cudaStream_t stream_of(const Settings& settings) {
  return static_cast<cudaStream_t>(settings.cuda_stream);
}

inline void wait_for(cudaStream_t stream) {
  check(cudaStreamSynchronize(stream), "waiting for the GPU");
}

constexpr int ceil_div(std::int64_t count, int group) {
  return static_cast<int>((count + group - 1) / group);
}

/// Ordered on `stream`, in any direction.
template <class T>
void copy(T* to, const T* from, std::size_t count, cudaStream_t stream) {
  if (count == 0) return;
  check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream), "copying");
}

template <class T>
void zero(T* data, std::size_t count, cudaStream_t stream) {
  if (count != 0) check(cudaMemsetAsync(data, 0, count * sizeof(T), stream), "clearing");
}

/// Pinned memory is on the host, and kernels can reach it too.
enum class Memory : std::uint8_t { device, pinned };

/// Throws an `Error` with the bytes asked for.
void* allocate(Memory memory, std::size_t bytes);
void release(Memory memory, void* data) noexcept;

template <class T, Memory kMemory = Memory::device>
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  /// Holds a copy of `values` when it returns.
  explicit DeviceBuffer(const std::vector<T>& values) {
    assign(values, nullptr);
    wait_for(nullptr);
  }
  DeviceBuffer(DeviceBuffer&& other) noexcept { *this = std::move(other); }
  DeviceBuffer& operator=(DeviceBuffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer() { release(kMemory, data_); }

  /// Makes room for `count` values. Growing loses the contents.
  T* reserve(std::size_t count) {
    if (count > capacity_) {
      *this = DeviceBuffer();  // first, so that the old and the new never coexist
      data_ = static_cast<T*>(allocate(kMemory, with_slack(count) * sizeof(T)));
      capacity_ = with_slack(count);
    }
    return data_;
  }

  /// `values` may be changed as soon as this returns, as CUDA stages pageable memory.
  T* assign(const std::vector<T>& values, cudaStream_t stream) {
    copy(reserve(values.size()), values.data(), values.size(), stream);
    return data_;
  }

  T* data() const { return data_; }
  std::size_t bytes() const { return capacity_ * sizeof(T); }

 private:
  T* data_ = nullptr;
  std::size_t capacity_ = 0;
};

template <class T>
using PinnedBuffer = DeviceBuffer<T, Memory::pinned>;

/// Waits for the stream.
template <class T>
std::vector<T> download(const T* from, std::size_t count, cudaStream_t stream) {
  std::vector<T> values(count);
  copy(values.data(), from, count, stream);
  wait_for(stream);
  return values;
}

}  // namespace halo::cuda
