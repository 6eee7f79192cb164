// Brings a chain's weights through shared memory, a *stage* at a time. The first warp of a thread
// block asks for each stage some time ahead, and the others may lag behind it by a few.
#pragma once

#include "core/parallel.h"
#include "models/hipnn/cuda/dense.h"
#include "models/hipnn/cuda/group_instructions.cuh"
#include "models/hipnn/cuda/table_use.cuh"

namespace halo::hipnn::gpu {

template <class Stage>
class WeightRing {
 public:
  static constexpr int kMostSlots = 8;
  static constexpr int kFewestSlots = 3;

  struct Shared {
    ptx::Barrier filled[kMostSlots], freed[kMostSlots];
    Stage slot[1];  ///< and the others
  };

  const Gaps gaps;  ///< only in a program of one step

  static int bytes(int slots) { return sizeof(Shared) + (slots - 1) * sizeof(Stage); }

  /// The whole thread block calls it. Its first `warps` go on to take these `stages` of the first
  /// step, and all of the others.
  __device__ __forceinline__ WeightRing(Shared& shared, int slots, int warps,
                                        const Program<float>& program, const Range& stages,
                                        const Gaps& left_out)
      : gaps(left_out),
        shared_(shared),
        program_(program),
        slots_(slots),
        asks_(uniform_warp_in_block() == 0),
        left_(stages) {
    if (threadIdx.x < slots) {
      shared.filled[threadIdx.x].start(ptx::Barrier::kArrivalsOfCopy);
      shared.freed[threadIdx.x].start(warps * kWarp);
    }
    __syncthreads();
    constexpr int kLag = 4;
#pragma unroll 1
    for (int k = 0; asks_ && k < max(1, slots - kLag); ++k) ask();
  }

  /// Waits for the next stage. A warp may hold two.
  __device__ __forceinline__ const Stage& take() {
    if (asks_) ask();
    shared_.filled[taken_.slot].wait(taken_.parity);
    const Stage& stage = shared_.slot[taken_.slot];
    taken_.advance(slots_);
    return stage;
  }

  /// Frees the earliest stage that the warp holds.
  __device__ __forceinline__ void free() {
    shared_.freed[freed_.slot].arrive();
    freed_.advance(slots_);
  }

 private:
  struct Place {
    int slot = 0;
    int parity = 0;

    __device__ __forceinline__ void advance(int slots) {
      if (++slot < slots) return;
      slot = 0;
      parity ^= 1;
    }
  };

  __device__ __forceinline__ void ask() {
#pragma unroll 1
    while (left_.begin >= left_.end) {
      if (step_ + 1 == program_.count) return;
      const Product<float>& step = program_.steps[++step_];
      left_ = {0, step.columns * step.stages};
    }
    shared_.freed[asked_.slot].wait(asked_.parity ^ 1);
    shared_.filled[asked_.slot].arrive_after_copy(
        shared_.slot[asked_.slot],
        static_cast<const Stage*>(program_.steps[step_].weights)[left_.begin++]);
    asked_.advance(slots_);
    if (gaps.bits == 0) return;
    const Product<float>& step = program_.steps[0];
    const int in_pairs = step.spreads && step.stages == 2 ? 1 : 0;  // such a column has one or two
    if ((left_.begin & in_pairs) == 0) left_.begin = gaps.from(left_.begin >> in_pairs) << in_pairs;
  }

  Shared& shared_;
  const Program<float>& program_;
  int slots_;
  bool asks_;
  Place asked_, taken_, freed_;
  int step_ = 0;
  Range left_;  ///< of that step's stages, to be asked for
};

}  // namespace halo::hipnn::gpu
