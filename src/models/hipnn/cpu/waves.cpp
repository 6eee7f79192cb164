#include "models/hipnn/cpu/waves.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace halo::hipnn::cpu {

/// While planning, a row's slot stands for a wave: the last that was marked as reading it.
void Waves::mark_neighbors(const Graph& graph, const std::int64_t* end, const int* centres,
                           int wave) {
  int* const wave_of_row = slot_of_row_.data();
  const int* const neighbor = graph.neighbor();
  for (int place = waves_[wave].centres.begin; place < waves_[wave].centres.end; ++place) {
    const int centre = centres[place];
    for (std::int64_t edge = graph.first()[centre]; edge < end[centre]; ++edge)
      wave_of_row[neighbor[edge]] = wave;
  }
}

/// A counting sort of `senders_` by their marks.
void Waves::group(Range Wave::*range, std::vector<int>& grouped) {
  for (const int row : senders_) ++(waves_[slot_of_row_[row]].*range).end;
  int total = 0;
  for (Wave& wave : waves_) {
    const int count = (wave.*range).end;
    wave.*range = {total, total};
    total += count;
  }
  grouped.resize(total);
  for (const int row : senders_) grouped[(waves_[slot_of_row_[row]].*range).end++] = row;
}

void Waves::plan(const Graph& graph, const std::int64_t* end, const int* centres, Range chunk,
                 int boundary, const std::vector<int>& rows) {
  waves_.clear();
  waves_.reserve(chunk.size() / size_ + 2);
  const auto add_waves = [&](Range places) {
    for (int begin = places.begin; begin < places.end; begin = waves_.back().centres.end) {
      waves_.push_back({{begin, begin + std::min(size_, places.end - begin)}, {}, {}});
    }
  };
  const int cut = std::clamp(boundary, chunk.begin, chunk.end);
  add_waves({chunk.begin, cut});
  add_waves({cut, chunk.end});
  for (std::vector<int>* array : {&senders_, &entering_, &leaving_, &slot_of_row_}) {
    array->reserve(rows.size());
  }
  slot_of_row_.assign(rows.size(), -1);

  const int count = static_cast<int>(waves_.size());
  for (int wave = 0; wave < count; ++wave) mark_neighbors(graph, end, centres, wave);
  senders_.clear();
  std::copy_if(rows.begin(), rows.end(), std::back_inserter(senders_),
               [&](int row) { return slot_of_row_[row] >= 0; });
  group(&Wave::leaving, leaving_);
  for (int wave = count - 2; wave >= 0; --wave) mark_neighbors(graph, end, centres, wave);
  group(&Wave::entering, entering_);
  assign_slots();
}

/// The slot that was freed last is the likeliest to be in the cache, so it is taken first.
void Waves::assign_slots() {
  std::vector<int>& free_slots = senders_;
  free_slots.clear();
  slots_ = 0;
  for (const Wave& wave : waves_) {
    for (int k = wave.entering.begin; k < wave.entering.end; ++k) {
      if (free_slots.empty()) free_slots.push_back(slots_++);
      slot_of_row_[entering_[k]] = free_slots.back();
      free_slots.pop_back();
    }
    for (int k = wave.leaving.begin; k < wave.leaving.end; ++k) {
      free_slots.push_back(slot_of_row_[leaving_[k]]);
    }
  }
}

std::size_t Waves::bytes_for(const Graph& graph) const {
  return (graph.owned() / size_ + 2) * sizeof(Wave) + 4 * sizeof(int) * graph.rows();
}

std::size_t Waves::memory_bytes() const {
  return waves_.capacity() * sizeof(Wave) + (senders_.capacity() + entering_.capacity() +
                                             leaving_.capacity() + slot_of_row_.capacity()) *
                                                sizeof(int);
}

}  // namespace halo::hipnn::cpu
