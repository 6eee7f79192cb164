// How the work of a step is cut up.
#pragma once

#include <vector>

#include "core/cuda/replay.h"
#include "core/cuda/signal.h"
#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/features.h"

namespace halo::hipnn::gpu {

/// Consecutive owned atoms that are computed together, and the rows that they list.
struct Chunk {
  Range centres;
  int senders = 0;
  std::size_t first_sender = 0;  ///< among those of all chunks
};

struct Cut {
  std::vector<Chunk> chunks;
  /// Whether each block keeps its workspace from the forward to the backward pass, which takes a
  /// single chunk. Otherwise all share one, and a backward pass repeats its forward pass.
  bool keeps_workspaces = true;
};

/// Some rows of a single chunk. Ghosts count only if they have an edge in the block. `all` has them
/// last.
enum class Group : std::uint8_t { none, all, owned, ghosts, ghosts_first, boundary, interior };

/// What one call does of a block, as `Piece` names it.
struct Portion {
  Group new_tables = Group::all;
  Group centres = Group::all;
  Group senders = Group::all;
  bool follows_boundary = false;  ///< as in `Piece`
  Half half = Half::both;
};

template <class T>
class Plan {
 public:
  explicit Plan(const Parameters& parameters);

  /// What adopting the cut takes, without slack.
  std::size_t needed_bytes(const NeighborList& list, const Cut& cut) const;
  std::size_t memory_bytes() const;

  /// Cuts the owned atoms into equal runs. Each of several is taken to have as many senders as
  /// centres.
  Cut cut(const NeighborList& list, int chunks, bool keeps_workspaces) const;
  /// Finds the true numbers of senders. Waits for the stream.
  void count_senders(const cuda::GraphView<T>& graph, Cut& cut, cudaStream_t stream);
  void adopt(const cuda::GraphView<T>& graph, Cut cut, cudaStream_t stream);

  const Cut& chosen() const { return cut_; }
  /// Otherwise the boundary stands for all atoms.
  bool has_parts() const {
    return cut_.keeps_workspaces && list_.atoms_by_part != nullptr && list_.boundary > 0;
  }

  bool seeks_ghosts() const { return seeks_ghosts(list_, cut_); }

  /// Most of the ghosts in the skin have no edge. The first queues a search for the others, beside
  /// the last kernel of the first block, and clears all ghosts' gradients on the way. The second
  /// waits for their numbers. With several chunks neither does anything, and all ghosts count.
  void find_ghosts_in_reach(const cuda::GraphView<T>& graph, const Features<T>& features,
                            cudaStream_t stream);
  void count_ghosts_in_reach(cudaStream_t stream);
  void forget_ghosts_in_reach() { search_ = Search::none; }
  /// The numbers that launches depend on.
  void add_to_key(cuda::Replay::Key& key) const;

  /// `whole` with the rows of one chunk. Without parts, that must be all of them. What it needs on
  /// the device is queued.
  Piece<T> piece(Piece<T> whole, const Chunk& chunk, int block, const Portion& portion,
                 cudaStream_t stream) const;

 private:
  enum class Search : std::uint8_t { none, queued, counted };

  /// Of a block after the first.
  struct Reach {
    double cutoff = 0;
    /// The owned rows, with the ghosts on either side. Those with an edge stand nearest.
    cuda::DeviceBuffer<int> rows;
    int ghosts = 0;                                         ///< at least as many as have an edge
    cuda::DeviceBuffer<int> counters{std::vector<int>(2)};  ///< zero between searches
    cuda::Signal counted;
  };

  bool seeks_ghosts(const NeighborList& list, const Cut& cut) const {
    return has_senders_ && cut.chunks.size() == 1 && list.rows > list.owned;
  }
  void order_ghosts(const cuda::GraphView<T>& graph, cudaStream_t stream);
  RowList rows_of(Group group, const Chunk& chunk, const Reach* reach) const;
  bool lists_senders(const Cut& cut) const { return has_senders_ && cut.chunks.size() > 1; }
  void find_senders(const cuda::GraphView<T>& graph, const Cut& cut, int* senders,
                    cudaStream_t stream);

  bool has_senders_;  ///< otherwise the model has one block, and no row needs a table
  NeighborList list_;
  Cut cut_;
  cuda::DeviceBuffer<int> senders_, sender_counts_, table_of_row_;
  cuda::DeviceBuffer<char> select_space_;
  std::vector<Reach> reaches_;
  /// By their shortest edges in the list's first step.
  cuda::DeviceBuffer<int> ghost_order_;
  bool has_ghost_order_ = false;
  Buffer<int> ghost_counts_{cuda::kPinnedMemory};
  Search search_ = Search::none;
};

}  // namespace halo::hipnn::gpu
