// Which of the visible GPUs the kernels can run on.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace halo {

struct GpuSurvey {
  std::vector<int> usable;  ///< ordinals among the visible GPUs
  std::string why_not;      ///< why there is no GPU, or why some are left out

  int count() const { return static_cast<int>(usable.size()); }
  bool has(int ordinal) const { return std::count(usable.begin(), usable.end(), ordinal) > 0; }

  void add(int ordinal, const std::string& name, int compute_capability_major) {
    if (compute_capability_major >= 8) return usable.push_back(ordinal);
    why_not += (why_not.empty() ? "GPU " : "; GPU ") + std::to_string(ordinal) + " (" + name +
               ") is older than compute capability 8.0, which the kernels need";
  }
};

}  // namespace halo
