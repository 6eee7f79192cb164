#include "core/edges/graph.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/edges/edge_tally.h"
#include "core/error.h"
#include "core/parallel.h"

namespace halo {
namespace {

void check_positions(const NeighborList& list, const Atoms& atoms) {
  for (int atom = 0; atom < list.owned; ++atom) {
    const Vec3<double> zero = atoms.separation(atom, atom);  // NaN unless the position is finite
    if (std::isnan(dot(zero, zero)) && atoms.element(atom) >= 0) throw BadGeometry(atom, atom);
  }
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

PartAtoms::PartAtoms(const NeighborList& list, Part part) : size_(list.owned), rows_(list.rows) {
  const int boundary = list.atoms_by_part == nullptr ? list.owned : list.boundary;
  if (part == Part::boundary) {
    atoms_ = list.atoms_by_part;
    size_ = boundary;
  } else if (part == Part::interior) {
    atoms_ = list.atoms_by_part == nullptr ? nullptr : list.atoms_by_part + boundary;
    size_ = list.owned - boundary;
    rows_ = size_ == 0 ? 0 : list.owned;
  }
}

template <class T>
class SpatialGraph<T>::Search {
 public:
  Search(SpatialGraph& graph, const NeighborList& list, const Atoms& atoms, double cutoff)
      : list_(list),
        atoms_(atoms),
        graph_(graph),
        searched_{graph.position_.data(), graph.row_of_atom_.data(), list.atoms, cutoff * cutoff},
        // The gaps keep the threads out of each other's cache lines.
        stride_(
            2 * kSpareEdges +
            (list.owned == 0 ? 0 : *std::max_element(graph.listed_.begin(), graph.listed_.end()))),
        neighbors_(graph.threads_ * stride_),
        separations_(graph.threads_ * stride_) {}

  /// Writes those of a centre's edges that fit from `first` up to `end`, and counts all. Every pass
  /// runs this one copy of the code, so that they round alike and agree on the edges.
  FoundEdges write_edges(int thread, int centre, std::int64_t first, std::int64_t end) {
    const int count = graph_.listed_[centre];
    if (count == 0) return {0, kInfinity};
    const bool is_table = list_.first == nullptr;
    const auto find = [&](int* rows, Vec3<T>* d) {
      return find_(searched_, centre,
                   is_table ? list_.table + centre * list_.atom_stride : list_.first[centre],
                   is_table ? list_.slot_stride : 1, count, rows, d);
    };
    int* const neighbor = graph_.neighbor_.data() + first;
    Vec3<T>* const separation = graph_.separation_.data() + first;
    if (first + count + 4 <= end) return find(neighbor, separation);
    const std::size_t own = thread * stride_;
    const FoundEdges found = find(&neighbors_[own], &separations_[own]);
    const std::int64_t fitting = std::min<std::int64_t>(found.edges, end - first);
    std::copy_n(&neighbors_[own], fitting, neighbor);
    std::copy_n(&separations_[own], fitting, separation);
    return found;
  }

  /// From the least `closest_squared` of all centres. Throws `BadGeometry`.
  double closest_distance(double squared) const {
    if (squared >= searched_.cutoff_squared) return kInfinity;
    for (int centre = 0; centre < list_.owned && !is_sound_distance(squared); ++centre) {
      for (int slot = 0; slot < graph_.listed_[centre]; ++slot) {
        const int atom = list_.neighbor(centre, slot);
        const Vec3<double> d = atoms_.separation(centre, atom);
        if (graph_.element_[list_.row(atom)] < 0 || dot(d, d) >= searched_.cutoff_squared) continue;
        if (!is_sound_distance(dot(d, d))) throw BadGeometry(centre, atom);
      }
    }
    return std::sqrt(squared);
  }

 private:
  const NeighborList& list_;
  const Atoms& atoms_;
  SpatialGraph& graph_;
  SearchedAtoms searched_;
  decltype(&baseline::find_edges<T>) find_ = HALO_SIMD_CHOOSE(find_edges<T>);
  std::size_t stride_;
  std::vector<int> neighbors_;  ///< [threads][stride_], as the next
  std::vector<Vec3<T>> separations_;
};

template <class T>
void SpatialGraph<T>::build(const NeighborList& list, const Atoms& atoms, double cutoff,
                            const std::function<void()>& admit) {
  check_positions(list, atoms);
  element_.resize(list.rows);
  for (int row = 0; row < list.rows; ++row) element_[row] = atoms.element(list.atom_in(row));
  row_of_atom_.resize(list.atoms + std::size_t{1});
  PaddedVec3* const position = position_.reserve(row_of_atom_.size());
  position[list.atoms] = {{kInfinity, 0, 0}};
  for (int atom = 0; atom < list.atoms; ++atom) {
    const int row = row_of_atom_[atom] = list.row(atom);
    // The row's element counts: a ghost's own type may lag behind its owner's.
    const bool is_seen = row != NeighborList::kNoRow && element_[row] >= 0;
    position[atom] = {is_seen ? reinterpret_cast<const Vec3<double>*>(atoms.x)[atom]
                              : position[list.atoms].value};
  }
  listed_.assign(list.owned, 0);
  for (int k = 0; k < list.centres; ++k) {
    const int centre = list.centre[k];
    if (element_[centre] >= 0) listed_[centre] = list.count[centre];
  }
  first_.resize(static_cast<std::size_t>(list.owned) + 1);
  inner_end_.resize(inner_cutoff_ > 0 ? list.owned : 0);

  Search search(*this, list, atoms, cutoff);
  const bool is_filled = threads_ == 1 && fill_in_one_pass(search);
  if (!is_filled) count_edges(search);
  most_edges_ = 0;
  for (int centre = 0; centre < owned(); ++centre) {
    most_edges_ = std::max(most_edges_, static_cast<int>(first_[centre + 1] - first_[centre]));
  }
  admit();
  if (!is_filled) fill_as_counted(search);
  std::fill_n(separation_.data() + edges(), kSpareEdges, Vec3<T>{});
  if (inner_cutoff_ > 0) put_inner_edges_first();
}

template <class T>
void SpatialGraph<T>::put_inner_edges_first() {
  const auto squared = static_cast<T>(inner_cutoff_ * inner_cutoff_);
  int* const neighbor = neighbor_.data();
  Vec3<T>* const separation = separation_.data();
  for_each_part({0, owned()}, threads_, [&](int /*part*/, Range centres) {
    for (int centre = centres.begin; centre < centres.end; ++centre) {
      std::int64_t end = first_[centre];
      for (std::int64_t edge = end; edge < first_[centre + 1]; ++edge) {
        if (dot(separation[edge], separation[edge]) >= squared) continue;
        std::swap(neighbor[end], neighbor[edge]);
        std::swap(separation[end++], separation[edge]);
      }
      inner_end_[centre] = end;
    }
  });
}

/// Fails if the edges outgrow the room that an earlier build left.
template <class T>
bool SpatialGraph<T>::fill_in_one_pass(Search& search) {
  const auto capacity =
      static_cast<std::int64_t>(std::min(neighbor_.capacity(), separation_.capacity()));
  if (capacity < kSpareEdges) return false;
  double closest_squared = kInfinity;
  for (int centre = 0; centre < owned(); ++centre) {
    const std::int64_t first = first_[centre];
    const FoundEdges found = search.write_edges(0, centre, first, capacity);
    first_[centre + 1] = first + found.edges;
    if (first_[centre + 1] > capacity - kSpareEdges) return false;
    closest_squared = std::min(closest_squared, found.closest_squared);
  }
  closest_distance_ = search.closest_distance(closest_squared);
  return true;
}

template <class T>
void SpatialGraph<T>::count_edges(Search& search) {
  std::vector<double> closest_squared(threads_);
  for_each_part({0, owned()}, threads_, [&](int part, Range centres) {
    double closest = kInfinity;
    for (int centre = centres.begin; centre < centres.end; ++centre) {
      const FoundEdges found = search.write_edges(part, centre, 0, 0);
      first_[centre + 1] = found.edges;
      closest = std::min(closest, found.closest_squared);
    }
    closest_squared[part] = closest;
  });
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
  closest_distance_ =
      search.closest_distance(*std::min_element(closest_squared.begin(), closest_squared.end()));
}

template <class T>
void SpatialGraph<T>::fill_as_counted(Search& search) {
  neighbor_.reserve(edges() + kSpareEdges);
  separation_.reserve(edges() + kSpareEdges);
  for_each_part({0, owned()}, threads_, [&](int part, Range centres) {
    for (int centre = centres.begin; centre < centres.end; ++centre) {
      search.write_edges(part, centre, first_[centre], first_[centres.end]);
    }
  });
}

template <class T>
std::size_t SpatialGraph<T>::least_bytes() const {
  return memory_bytes() - neighbor_.bytes() - separation_.bytes() +
         (edges() + kSpareEdges) * (sizeof(int) + sizeof(Vec3<T>));
}

template <class T>
std::size_t SpatialGraph<T>::memory_bytes() const {
  return (element_.capacity() + row_of_atom_.capacity() + listed_.capacity()) * sizeof(int) +
         (first_.capacity() + inner_end_.capacity()) * sizeof(std::int64_t) + position_.bytes() +
         neighbor_.bytes() + separation_.bytes();
}

template class SpatialGraph<float>;
template class SpatialGraph<double>;

void EdgesByNeighbor::build(const Graph& graph, const std::int64_t* end, const int* centres,
                            int count) {
  const std::size_t rows = graph.rows();
  int* const cursors = cursor_.reserve(threads_ * rows);
  std::int64_t* const first = first_.reserve(rows + 1);
  const auto for_each_edge = [&](Range places, const auto& visit) {
    for (int place = places.begin; place < places.end; ++place) {
      const std::int64_t begin = graph.first()[centres[place]];
      const int* neighbor = graph.neighbor() + begin;
      const int slots = static_cast<int>(end[centres[place]] - begin);
      for (int slot = 0; slot < slots; ++slot) visit(neighbor[slot], Entry{place, slot});
    }
  };

  // A counting sort, in which each thread has its own stretch of every row.
  for_each_part({0, count}, threads_, [&](int part, Range places) {
    int* cursor = cursors + part * rows;
    std::fill_n(cursor, rows, 0);
    for_each_edge(places, [cursor](int row, Entry /*entry*/) { ++cursor[row]; });
  });
  first[0] = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    int total = 0;
    for (int part = 0; part < threads_; ++part) {
      const int of_part = cursors[part * rows + row];
      cursors[part * rows + row] = total;
      total += of_part;
    }
    first[row + 1] = first[row] + total;
  }
  Entry* const entries = entries_.reserve(first[rows]);
  for_each_part({0, count}, threads_, [&](int part, Range places) {
    int* cursor = cursors + part * rows;
    for_each_edge(places,
                  [=](int row, Entry entry) { entries[first[row] + cursor[row]++] = entry; });
  });
}

std::size_t EdgesByNeighbor::bytes_for(const Graph& graph) const {
  return graph.edges() * sizeof(Entry) +
         (graph.rows() + std::size_t{1}) * (sizeof(std::int64_t) + threads_ * sizeof(int));
}

std::size_t EdgesByNeighbor::memory_bytes() const {
  return first_.bytes() + cursor_.bytes() + entries_.bytes();
}

}  // namespace halo
