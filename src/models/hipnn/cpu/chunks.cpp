#include "models/hipnn/cpu/chunks.h"

#include <algorithm>
#include <limits>

namespace halo::hipnn::cpu {
namespace {

constexpr int kCellBits = 10;
constexpr int kLastCell = (1 << kCellBits) - 1;

/// Moves bit k to bit 3 k.
std::uint64_t spread_bits(int cell) {
  std::uint64_t bits = 0;
  for (int k = 0; k < kCellBits; ++k) bits |= static_cast<std::uint64_t>(cell >> k & 1) << (3 * k);
  return bits;
}

}  // namespace

void Chunks::sort_rows(const NeighborList& list, const Atoms& atoms, double cell) {
  const auto coordinate = [&](int row, int axis) {
    return atoms.x[3 * static_cast<std::ptrdiff_t>(list.atom_in(row)) + axis];
  };
  // From the top of a key down: whether the row is interior, Morton's code, and the row.
  std::vector<std::uint64_t> keys(list.rows);
  for (int axis = 0; axis < 3 && cell > 0; ++axis) {
    double low = std::numeric_limits<double>::infinity();
    double high = -low;
    for (int row = 0; row < list.rows; ++row) {
      low = std::min(low, coordinate(row, axis));
      high = std::max(high, coordinate(row, axis));
    }
    const double scale = 1 / std::max(cell, (high - low) / kLastCell);
    for (int row = 0; row < list.rows; ++row) {
      const double place = (coordinate(row, axis) - low) * scale;
      keys[row] |= spread_bits(place < kLastCell ? static_cast<int>(place) : kLastCell)
                   << (32 + axis);
    }
  }
  for (int row = 0; row < list.rows; ++row) keys[row] |= static_cast<std::uint64_t>(row);
  const PartAtoms interior(list, Part::interior);
  for (int k = 0; k < interior.size(); ++k) keys[interior[k]] |= std::uint64_t{1} << 63;
  rows_before_interior_ = list.rows - interior.size();
  std::sort(keys.begin(), keys.end());
  sorted_rows_.resize(list.rows);
  for (int k = 0; k < list.rows; ++k) sorted_rows_[k] = static_cast<int>(keys[k] & 0xFFFFFFFF);
}

Chunks::Capacity Chunks::least_capacity(const Graph& graph) {
  constexpr int kFraction = 32;
  const int senders = std::max(graph.rows() / kFraction, graph.most_edges());
  return {std::min(graph.owned(), graph.owned() / kFraction + 1), std::min(senders, graph.rows())};
}

void Chunks::divide(const Graph& graph, Capacity capacity, bool parts_apart) {
  centres_.clear();
  first_edge_.clear();
  centres_.reserve(graph.owned());
  first_edge_.reserve(graph.owned());
  boundary_ = 0;
  for (int k = 0; k < graph.rows(); ++k) {
    const int row = sorted_rows_[k];
    if (row >= graph.owned() || graph.element()[row] < 0) continue;
    centres_.push_back(row);
    first_edge_.push_back(graph.first()[row]);
    if (k < rows_before_interior_) ++boundary_;
  }
  described_chunk_ = -1;
  const int count = static_cast<int>(centres_.size());
  chunks_.assign(1, {0, count});
  const int cut = parts_apart && boundary_ > 0 ? boundary_ : count;
  if (capacity.centres >= count && capacity.senders >= graph.rows()) {
    if (cut < count) chunks_ = {{0, cut}, {cut, count}};
    return;
  }

  std::vector<int> last_chunk_of_row(graph.rows(), -1);
  const auto count_new_senders = [&](int centre) {
    int senders = 0;
    for (std::int64_t edge = graph.first()[centre]; edge < graph.first()[centre + 1]; ++edge) {
      int& last_chunk = last_chunk_of_row[graph.neighbor()[edge]];
      senders += last_chunk == chunks_.back().begin ? 0 : 1;
      last_chunk = chunks_.back().begin;
    }
    return senders;
  };
  int senders = 0;
  for (int place = 0; place < count; ++place) {
    senders += count_new_senders(centres_[place]);
    const bool fits =
        senders <= capacity.senders && place - chunks_.back().begin < capacity.centres;
    if (fits && place != cut) continue;
    chunks_.back().end = place;
    chunks_.push_back({place, count});
    senders = count_new_senders(centres_[place]);
  }
}

Range Chunks::places_of(Part part) const {
  return {part == Part::interior ? boundary_ : 0,
          part == Part::boundary ? boundary_ : static_cast<int>(centres_.size())};
}

int Chunks::most_slots(const Graph& graph, double cutoff) {
  int most = 0;
  // The first chunk comes last, since it is the first to run.
  for (auto chunk = chunks_.rbegin(); chunk != chunks_.rend(); ++chunk) {
    find_senders(graph, cutoff, *chunk);
    most = std::max(most, waves_.slots());
  }
  return most;
}

void Chunks::find_senders(const Graph& graph, double cutoff, Range chunk) {
  const std::int64_t* end = graph.end(cutoff);
  if (chunk.begin == described_chunk_ && end == described_end_) return;
  described_chunk_ = chunk.begin;
  described_end_ = end;
  if (groups_edges_) by_sender_.build(graph, end, centres_.data() + chunk.begin, chunk.size());
  waves_.plan(graph, end, centres_.data(), chunk, boundary_, sorted_rows_);
}

std::size_t Chunks::bytes_for(const Graph& graph, bool with_senders) const {
  const std::size_t rows = graph.rows();
  const std::size_t order =
      rows * sizeof(int) + graph.owned() * (sizeof(int) + sizeof(std::int64_t));
  if (!with_senders) return order;
  if (!groups_edges_) return order + waves_.bytes_for(graph);
  // The entries may grow from chunk to chunk, and so get a buffer's slack.
  return order + waves_.bytes_for(graph) + rows * threads_ * sizeof(int) +
         (rows + 1) * sizeof(std::int64_t) + graph.edges() * (sizeof(EdgesByNeighbor::Entry) + 1);
}

std::size_t Chunks::memory_bytes() const {
  return (sorted_rows_.capacity() + centres_.capacity()) * sizeof(int) + waves_.memory_bytes() +
         first_edge_.capacity() * sizeof(std::int64_t) + by_sender_.memory_bytes();
}

}  // namespace halo::hipnn::cpu
