#pragma once

#include "core/cuda/graph.h"
#include "models/hipnn/cuda/networks.h"

namespace halo::hipnn::gpu {

/// Everything whose size follows the neighbour list, fitted into the memory budget. The graph,
/// the rows and their moments are held whole; the workspace, which is larger, is held for a chunk
/// at a time.
template <class T>
class Storage {
 public:
  Storage(const Parameters& parameters, const Settings& settings, Networks<T>& networks);

  /// Throws an `Error` with the bytes needed if no plan fits.
  void fit(const NeighborList& list);
  /// Most runs never need moments, so plans leave room for them only from this call on. It fits the
  /// list again. If it throws, the plan is one without them.
  void fit_moments();
  bool has_moments() const { return has_moments_; }

  const cuda::DeviceGraph<T>& graph() const { return graph_; }
  Plan<T>& plan() { return plan_; }
  const Plan<T>& plan() const { return plan_; }
  char* workspace() const { return workspace_.data(); }
  std::size_t bytes() const;

 private:
  std::size_t budget() const;
  bool adopt_if_it_fits(int chunks, bool keeps_workspaces, std::size_t room);

  Settings settings_;
  Networks<T>& networks_;
  bool has_moments_ = false;
  std::size_t share_;  ///< of the memory that was free before any rank had sized its own
  cuda::DeviceGraph<T> graph_;
  cuda::DeviceBuffer<char> rows_, workspace_;
  Plan<T> plan_;
  std::size_t last_need_ = 0;  ///< bytes of the last plan tried, with its workspace
};

}  // namespace halo::hipnn::gpu
