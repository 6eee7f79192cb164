// Work is split into a fixed number of parts, so results do not depend on how OpenMP runs them.
#pragma once

#include <cstdint>

namespace halo {

struct Range {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }

  /// One of `parts` nearly equal pieces.
  Range part(int index, int parts) const {
    const std::int64_t length = size();
    return {begin + static_cast<int>(length * index / parts),
            begin + static_cast<int>(length * (index + 1) / parts)};
  }
};

/// Calls `work(part, range)` for each part of `whole`, one thread a part. `work` must not throw.
template <class Work>
void for_each_part(Range whole, int parts, const Work& work) {
  if (parts == 1) {
    work(0, whole);
    return;
  }
#ifdef _OPENMP
#pragma omp parallel for num_threads(parts) schedule(static, 1)
#endif
  for (int part = 0; part < parts; ++part) work(part, whole.part(part, parts));
}

}  // namespace halo
