// How features lie in device memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/cuda/runtime.h"
#include "core/matrix_view.h"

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

/// Hands out the parts of one allocation. With no memory behind it, it only counts.
class Arena {
 public:
  explicit Arena(char* memory = nullptr) : memory_(memory) {}

  template <class T>
  MatrixView<T> take(std::size_t rows, int width) {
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
