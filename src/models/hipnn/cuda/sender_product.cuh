// (15) inside `send_backward`, so that dE/dQ never leaves the chip. One sender is too few for a
// tensor-core product, so the warps of a thread block work in *rounds*. In each, a warp leaves its
// sender's dE/dQ in shared memory, and then takes its share of the product for the round before,
// which the others have ended by then.
#pragma once

#include <climits>

#include "core/cuda/signal.cuh"
#include "models/hipnn/cuda/group_instructions.cuh"
#include "models/hipnn/cuda/sender_table.cuh"

namespace halo::hipnn::gpu {

/// Sends the ghosts' gradients off in the middle of the kernel.
struct Dispatch {
  Outbox outbox;
  int first_ghost = INT_MAX;
  int round = -1;  ///< at whose start all the ghosts' products are done
};

template <class P, class S, int kWarps>
class SenderProduct {
 public:
  using T = typename P::Real;

  struct Sender {
    int row;  ///< or -1
    int words;
  };
  struct Header {
    ptx::Barrier filled;
    Sender senders[2][kWarps];
  };

  static int bytes(const InputGradient<T>& job) {
    return 2 * kWarps * stride(job) * sizeof(Quad<T>);
  }

  /// A barrier of the thread block must follow.
  __device__ __forceinline__ SenderProduct(const InputGradient<T>& job, const Dispatch& dispatch,
                                           Header& header, void* tables)
      : job_(job), dispatch_(dispatch), header_(header), tables_(static_cast<Quad<T>*>(tables)) {
    if (threadIdx.x == 0) header.filled.start(kWarps * kWarp);
  }

  /// `rows` of the band are in use.
  __device__ __forceinline__ void give(int row, int rows, S (&grad_q)[kOctetsInBand]) {
    begin_round({row, InputGradient<T>::words_for(rows, S::kSlice)});
    const unsigned thread = ptx::thread_here();
    Quad<T>* const mine = table(round_, thread / kWarp) + thread % kWarp;
#pragma unroll
    for (int word = 0; word < InputGradient<T>::words_for(kBand, S::kSlice); ++word) {
      if (word >= job_.words) break;
      Quad<T> values;
#pragma unroll
      for (int c = 0; c < kQuad; ++c) {
        const int quad = (word * kQuad + c) / S::kOwn;
        values[c] = grad_q[quad / 2].at(quad % 2, (word * kQuad + c) % S::kOwn);
      }
      mine[word * kWarp] = values;
    }
  }

  /// For a warp without a sender. Returns whether the round before had any.
  __device__ __forceinline__ bool give_nothing() {
    begin_round({-1, 0});
    return __any_sync(
        kAllLanes,
        round_ == 0 || header_.senders[(round_ - 1) % 2][lane_index() % kWarps].row >= 0);
  }

  /// A warp arrives only when it has read the round before, whose room the next one takes.
  __device__ __forceinline__ void end_round() {
    if (static_cast<int>(round_) == dispatch_.round) report();
    const int tiles = job_.tiles();
    const int shares = round_ == 0 ? 0 : job_.words * tiles;
#pragma unroll 1
    for (int k = (uniform_warp_in_block() + round_ * shares) % kWarps; k < shares; k += kWarps) {
      multiply(k / tiles, k % tiles);
    }
    header_.filled.arrive();
    ++round_;
  }

  /// After the last `give_nothing`, when all products are done.
  __device__ __forceinline__ void end() const {
    if (static_cast<int>(round_) <= dispatch_.round) report();
  }

 private:
  static constexpr int kOctets = (kWarps + kOctet - 1) / kOctet;  ///< of senders

  /// The spare quads stagger the senders over the banks.
  HALO_INLINE static int stride(const InputGradient<T>& job) {
    return job.words * kWarp + 4;
  }

  __device__ __forceinline__ Quad<T>* table(unsigned round, int warp) const {
    return tables_ + (round % 2 * kWarps + warp) * stride(job_);
  }

  __device__ __forceinline__ void report() const {
    const cuda::SignalView& filled = dispatch_.outbox.filled;
    if (ptx::thread_here() == 0 && cuda::is_last_block(filled.ended)) cuda::raise(filled);
    __syncwarp();
  }

  __device__ __forceinline__ T* sums_of(int row) const {
    void* const sent =
        row < dispatch_.first_ghost ? nullptr : dispatch_.outbox.rows[row - dispatch_.first_ghost];
    return sent == nullptr ? job_.sums[row] : static_cast<T*>(sent);
  }

  __device__ __forceinline__ void begin_round(const Sender& sender) {
    header_.filled.wait((round_ + 1) % 2);
    __syncwarp();  // or the compiler gives up the registers that a warp's lanes share
    const unsigned thread = ptx::thread_here();
    if (thread % kWarp == 0) header_.senders[round_ % 2][thread / kWarp] = sender;
  }

  /// One word of all lanes. The product's rows are a tile of the layer's inputs, and its columns
  /// the senders.
  __device__ __forceinline__ void multiply(int word, int tile) const {
    const auto lane = static_cast<int>(ptx::thread_here() % kWarp);
    const Sender* const senders = header_.senders[(round_ - 1) % 2];
    if (__all_sync(kAllLanes, word >= senders[min(lane, kWarps - 1)].words)) return;
    const Quad<T>* words[kOctets];
#pragma unroll
    for (int n = 0; n < kOctets; ++n) {
      words[n] =
          table(round_ - 1, min(n * kOctet + lane / 4, kWarps - 1)) + word * kWarp + lane % 4;
    }
    const int share = (static_cast<int>(blockIdx.z) * job_.words + word) * job_.tiles() + tile;
    const auto* weights =
        reinterpret_cast<const Quad<T>*>(job_.weights) + (share * 2 * kOctet * kWarp + lane);

    constexpr int kAtOnce = sizeof(T) == 4 ? 4 : 2;  // steps, whose weights are read together
    Quad<T> sums[kOctets] = {};
#pragma unroll 1
    for (int first = 0; first < kOctet; first += kAtOnce, weights += 2 * kAtOnce * kWarp) {
      Quad<T> squares[kAtOnce][2];
#pragma unroll
      for (int k = 0; k < 2 * kAtOnce; ++k)
        squares[k / 2][k % 2] = load_once<Quad<T>>(weights + k * kWarp);
#pragma unroll
      for (int step = 0; step < kAtOnce; ++step) {
        add_products<P>(sums, squares[step], [&](int n) { return words[n][4 * (first + step)]; });
      }
    }
    const int input = tile * 2 * kOctet + lane / 4 * 2;
#pragma unroll
    for (int k = 0; k < 2 * kOctets; ++k) {
      const int warp = k / 2 * kOctet + lane % 4 * 2 + k % 2;
      const Sender sender = senders[min(warp, kWarps - 1)];
      if (warp >= kWarps || word >= sender.words || input >= job_.inputs) continue;
      add_atomically(sums_of(sender.row) + input,
                     Values<T, 2>{{sums[k / 2][k % 2], sums[k / 2][k % 2 + 2]}});
    }
  }

  const InputGradient<T>& job_;
  const Dispatch& dispatch_;
  Header& header_;
  Quad<T>* tables_;
  unsigned round_ = 0;
};

}  // namespace halo::hipnn::gpu
