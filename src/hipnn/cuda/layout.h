// How features lie in device memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/cuda/runtime.h"
#include "core/portable.h"

namespace halo::hipnn::gpu {

/// Widths and sensitivity counts are padded to whole quads, so that every row can be moved in
/// 16-byte accesses. Weights from and to the padding are zero.
constexpr int kQuad = 4;

constexpr int round_up(int count, int multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

constexpr int padded(int count) {
  return round_up(count, kQuad);
}

/// Rows that may be part of wider ones, or absent. The stride has 32 bits, so that a row's address
/// costs a kernel one multiplication.
template <class T>
struct Matrix {
  T* data = nullptr;
  int stride = 0;

  HALO_INLINE T* row(std::int64_t index) const { return data + index * stride; }
  Matrix from_row(std::int64_t index) const { return shifted(index * stride); }
  Matrix from_column(int index) const { return shifted(index); }
  /// Of whole rows.
  void clear(std::size_t rows, cudaStream_t stream) const {
    cuda::zero(data, rows * stride, stream);
  }

 private:
  Matrix shifted(std::int64_t by) const { return {data == nullptr ? nullptr : data + by, stride}; }
};

/// Hands out the parts of one allocation. With no memory behind it, it only counts.
class Arena {
 public:
  explicit Arena(char* memory = nullptr) : memory_(memory) {}

  template <class T>
  Matrix<T> take(std::size_t rows, int width) {
    constexpr std::size_t kAlignment = 256;
    T* data = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + bytes_);
    bytes_ += (rows * width * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    return {data, width};
  }

  std::size_t bytes() const { return bytes_; }

 private:
  char* memory_;
  std::size_t bytes_ = 0;
};

}  // namespace halo::hipnn::gpu
