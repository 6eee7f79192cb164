#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

#include "core/parallel.h"
#include "core/slack.h"

namespace halo {

/// Host work space, aligned to a cache line. Unlike a vector it is neither cleared nor copied when
/// it grows.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  /// Makes room for `count` items, whose values are then undefined.
  T* reserve(std::size_t count) {
    if (count > capacity_ || data_ == nullptr) {
      const std::size_t capacity = capacity_ == 0 ? count : with_slack(count);
      data_.reset();
      capacity_ = 0;
      data_.reset(static_cast<T*>(::operator new(capacity * sizeof(T), kAlignment)));
      capacity_ = capacity;
    }
    return data();
  }

  /// As `reserve`, but takes no slack and gives back what is far more than needed.
  T* fit(std::size_t count) {
    if (count > capacity_ || count < capacity_ - slack_of(capacity_)) *this = {};
    return reserve(count);
  }

  T* assign_zeros(std::size_t count, int threads = 1) {
    T* items = reserve(count);
    for_each_part({0, threads}, threads, [=](int part, Range /*range*/) {
      std::fill(items + count * part / threads, items + count * (part + 1) / threads, T{});
    });
    return items;
  }

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }
  std::size_t bytes() const { return capacity_ * sizeof(T); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<T, Release> data_;
  std::size_t capacity_ = 0;
};

}  // namespace halo
