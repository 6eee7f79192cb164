#pragma once

namespace halo::cuda {

/// A `Signal`, passed to a kernel by value, which raises it as signal.cuh describes.
struct SignalView {
  unsigned* ended = nullptr;            ///< the thread blocks so far
  volatile unsigned* raised = nullptr;  ///< on the host
  unsigned number = 0;
};

}  // namespace halo::cuda
