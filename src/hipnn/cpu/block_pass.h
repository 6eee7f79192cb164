// One block of one network over all atoms: the loops over chunks, threads and tiles.
#pragma once

#include <cstddef>

#include "hipnn/cpu/chunks.h"
#include "hipnn/cpu/packed_block.h"
#include "hipnn/host/block_kernels.h"

namespace halo::hipnn::cpu {

/// Scalars that a pass needs, apart from the tape that it keeps.
struct Needs {
  std::size_t per_thread = 0;
  std::size_t per_row = 0;
  std::size_t per_sender = 0;  ///< of a chunk
  std::size_t per_centre = 0;  ///< of a chunk
};

template <class T>
Needs needs_of(const PackedBlock<T>& block, bool keeps_tape, int threads);

/// The memory that `Needs` asks for.
template <class T>
struct Workspace {
  MatrixView<T> of_thread;
  T* of_rows;
  T* of_senders;
  T* of_centres;
  T* tape;  ///< for all centres; null where the block runs forward and backward in one pass
};

template <class T>
void run_block(const PackedBlock<T>& block, const BlockTask<T>& task, const Graph& graph,
               Chunks& chunks, const Workspace<T>& workspace, int threads);

}  // namespace halo::hipnn::cpu
