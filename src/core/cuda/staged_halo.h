#pragma once

#include "core/cuda/runtime.h"
#include "core/halo.h"

namespace halo::cuda {

/// Moves device rows with a halo that can only move host rows. Host rows pass straight through.
class StagedHalo final : public Halo {
 public:
  explicit StagedHalo(cudaStream_t stream) : stream_(stream) {}

  /// `owned` and `rows` are those of the current `NeighborList`.
  void bind(Halo& on_host, int owned, int rows) {
    on_host_ = &on_host;
    owned_ = owned;
    rows_ = rows;
  }

  bool needed() const override { return on_host_->needed(); }
  void forward(const Rows& rows) override;
  void reverse(const Rows& rows) override;
  void sum(double* values, int count) override { on_host_->sum(values, count); }

 private:
  /// Brings the first `count` rows to the host, with room for all.
  Rows fetch(const Rows& rows, int count);
  void put_back(const Rows& rows, int first, int end);

  cudaStream_t stream_;
  Halo* on_host_ = nullptr;
  int owned_ = 0;
  int rows_ = 0;
  PinnedBuffer<char> staging_;
};

}  // namespace halo::cuda
