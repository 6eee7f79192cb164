#include "hipnn/cpu/waves.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace halo::hipnn::cpu {

/// A counting sort of `senders_` by wave.
template <class WaveOf>
void Waves::group(const WaveOf& wave_of, Range Wave::*range, std::vector<int>& grouped) {
  for (const int row : senders_) ++(waves_[wave_of(row)].*range).end;
  int total = 0;
  for (Wave& wave : waves_) {
    const int count = (wave.*range).end;
    wave.*range = {total, total};
    total += count;
  }
  grouped.resize(total);
  for (const int row : senders_) grouped[(waves_[wave_of(row)].*range).end++] = row;
}

void Waves::plan(Range chunk, const EdgesByNeighbor& by_sender, const std::vector<int>& rows) {
  waves_.clear();
  waves_.reserve(chunk.size() / size_ + 1);
  for (int begin = chunk.begin; begin < chunk.end; begin = waves_.back().centres.end) {
    waves_.push_back({{begin, begin + std::min(size_, chunk.end - begin)}, {}, {}});
  }
  for (std::vector<int>* array : {&senders_, &entering_, &leaving_, &slot_of_row_}) {
    array->reserve(rows.size());
  }
  slot_of_row_.resize(rows.size());

  const std::int64_t* first = by_sender.first();
  senders_.clear();
  std::copy_if(rows.begin(), rows.end(), std::back_inserter(senders_),
               [=](int row) { return first[row + 1] > first[row]; });
  const auto wave_of = [&](std::int64_t entry) {
    return waves_.size() == 1 ? 0 : by_sender.entries()[entry].place / size_;
  };
  group([&](int row) { return wave_of(first[row]); }, &Wave::entering, entering_);
  group([&](int row) { return wave_of(first[row + 1] - 1); }, &Wave::leaving, leaving_);
  assign_slots();
}

/// The slot that was freed last is the likeliest to be in the cache, so it is taken first.
void Waves::assign_slots() {
  std::vector<int>& free_slots = senders_;
  free_slots.clear();
  int slots = 0;
  for (const Wave& wave : waves_) {
    for (int k = wave.entering.begin; k < wave.entering.end; ++k) {
      if (free_slots.empty()) free_slots.push_back(slots++);
      slot_of_row_[entering_[k]] = free_slots.back();
      free_slots.pop_back();
    }
    for (int k = wave.leaving.begin; k < wave.leaving.end; ++k) {
      free_slots.push_back(slot_of_row_[leaving_[k]]);
    }
  }
}

std::size_t Waves::bytes_for(const Graph& graph) const {
  return (graph.owned() / size_ + 1) * sizeof(Wave) + 4 * sizeof(int) * graph.rows();
}

std::size_t Waves::memory_bytes() const {
  return waves_.capacity() * sizeof(Wave) + (senders_.capacity() + entering_.capacity() +
                                             leaving_.capacity() + slot_of_row_.capacity()) *
                                                sizeof(int);
}

}  // namespace halo::hipnn::cpu
