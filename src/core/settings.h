#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace halo {

class Trace;

enum class Device : std::uint8_t { cpu, cuda };

/// `mixed`: float32-accurate arithmetic in the model; coordinate differences, per-element offsets
/// and totals in float64. `fast`: as `mixed`, with shorter operands in the tensor cores' products,
/// for a model with `ModelInfo::has_fast_gpu_kernels`.
enum class Precision : std::uint8_t { mixed, float64, fast };

/// `reference` kernels are slow, obvious and run on the CPU only.
enum class Kernels : std::uint8_t { fused, reference };

/// How and where a model is evaluated.
struct Settings {
  Device device = Device::cpu;
  Precision precision = Precision::mixed;
  Kernels kernels = Kernels::fused;
  int threads = 1;               ///< OpenMP threads of the CPU kernels
  int cuda_device = 0;           ///< ordinal among the visible GPUs
  void* cuda_stream = nullptr;   ///< the cudaStream_t that all device work is ordered on
  int ranks_on_device = 1;       ///< ranks that share this GPU, or this node's memory on the CPU
  std::size_t memory_bytes = 0;  ///< budget of this rank; 0 means a fair share of what is free
  Trace* trace = nullptr;        ///< receives the stages of each step; null when nobody listens
  /// Whether to compute while the halo's messages travel. If unset, that is done where it pays.
  std::optional<bool> overlap{};
};

}  // namespace halo
