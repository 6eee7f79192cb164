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
  struct Found {
    std::int64_t edges = 0;
    double closest_squared = kInfinity;  ///< in the skin too; 0 if some distance is NaN
  };

  Search(const SpatialGraph& graph, const NeighborList& list, const Atoms& atoms, double cutoff)
      : list_(list),
        atoms_(atoms),
        graph_(graph),
        cutoff_squared_(cutoff * cutoff),
        has_unseen_types_(std::any_of(graph.element_.begin(), graph.element_.end(),
                                      [](int element) { return element < 0; })) {}

  /// Writes a centre's edges, and stops at `room` of them. All passes run this one copy of the
  /// code, so that they round alike and agree on the edges.
  __attribute__((noinline)) Found write_edges(int centre, std::int64_t room, int* neighbor,
                                              Vec3<T>* separation) const {
    const int listed = graph_.listed_[centre];
    if (listed == 0) return {};
    const bool is_table = list_.first == nullptr;
    const int* entry = is_table ? list_.table + centre * list_.atom_stride : list_.first[centre];
    const std::int64_t stride = is_table ? list_.slot_stride : 1;
    // Copies, which the stores cannot change.
    const auto* position = reinterpret_cast<const Vec3<double>*>(atoms_.x);
    const Vec3<double> origin = position[centre];
    const int* row_of_atom = graph_.row_of_atom_.data();
    const double cutoff_squared = cutoff_squared_;
    const bool has_unseen_types = has_unseen_types_;

    Found found;
    double sum = 0;
    for (int slot = 0; slot < listed && found.edges < room; ++slot) {
      const int atom = entry[slot * stride] & NeighborList::kIndexMask;
      // The row's element counts: a ghost's own type may lag behind its owner's.
      if (has_unseen_types && graph_.element_[row_of_atom[atom]] < 0) continue;
      const Vec3<double> to = position[atom];
      const Vec3<double> d{to.x - origin.x, to.y - origin.y, to.z - origin.z};
      const double squared = dot(d, d);
      // Whether a pair is in the skin is unpredictable, so this does not branch on it.
      neighbor[found.edges] = row_of_atom[atom];
      separation[found.edges] = {static_cast<T>(d.x), static_cast<T>(d.y), static_cast<T>(d.z)};
      found.edges += squared < cutoff_squared ? 1 : 0;
      found.closest_squared = std::min(found.closest_squared, squared);
      sum += squared;
    }
    if (std::isnan(sum)) found.closest_squared = 0;
    return found;
  }

  /// From the least `closest_squared` of all centres. Throws `BadGeometry`.
  double closest_distance(double squared) const {
    if (squared >= cutoff_squared_) return kInfinity;
    for (int centre = 0; centre < list_.owned && !is_sound_distance(squared); ++centre) {
      for (int slot = 0; slot < graph_.listed_[centre]; ++slot) {
        const int atom = list_.neighbor(centre, slot);
        const Vec3<double> d = atoms_.separation(centre, atom);
        if (graph_.element_[list_.row(atom)] < 0 || dot(d, d) >= cutoff_squared_) continue;
        if (!is_sound_distance(dot(d, d))) throw BadGeometry(centre, atom);
      }
    }
    return std::sqrt(squared);
  }

 private:
  const NeighborList& list_;
  const Atoms& atoms_;
  const SpatialGraph& graph_;
  double cutoff_squared_;
  bool has_unseen_types_;
};

template <class T>
void SpatialGraph<T>::build(const NeighborList& list, const Atoms& atoms, double cutoff,
                            const std::function<void()>& admit) {
  check_positions(list, atoms);
  element_.resize(list.rows);
  for (int row = 0; row < list.rows; ++row) element_[row] = atoms.element(list.atom_in(row));
  row_of_atom_.resize(list.atoms);
  for (int atom = 0; atom < list.atoms; ++atom) row_of_atom_[atom] = list.row(atom);
  listed_.assign(list.owned, 0);
  for (int k = 0; k < list.centres; ++k) {
    const int centre = list.centre[k];
    if (element_[centre] >= 0) listed_[centre] = list.count[centre];
  }
  first_.resize(static_cast<std::size_t>(list.owned) + 1);

  const Search search(*this, list, atoms, cutoff);
  const bool is_filled = threads_ == 1 && fill_in_one_pass(search);
  if (!is_filled) count_edges(search);
  most_edges_ = 0;
  for (int centre = 0; centre < owned(); ++centre) {
    most_edges_ = std::max(most_edges_, static_cast<int>(first_[centre + 1] - first_[centre]));
  }
  admit();
  if (!is_filled) fill_as_counted(search);
  std::fill_n(separation_.data() + edges(), kSpareEdges, Vec3<T>{});
}

/// Fails if the edges outgrow the room that an earlier build left.
template <class T>
bool SpatialGraph<T>::fill_in_one_pass(const Search& search) {
  const auto capacity =
      static_cast<std::int64_t>(std::min(neighbor_.capacity(), separation_.capacity()));
  if (capacity < kSpareEdges) return false;
  double closest_squared = kInfinity;
  for (int centre = 0; centre < owned(); ++centre) {
    const std::int64_t first = first_[centre];
    const auto found = search.write_edges(centre, capacity - first, neighbor_.data() + first,
                                          separation_.data() + first);
    first_[centre + 1] = first + found.edges;
    if (first_[centre + 1] > capacity - kSpareEdges) return false;
    closest_squared = std::min(closest_squared, found.closest_squared);
  }
  closest_distance_ = search.closest_distance(closest_squared);
  return true;
}

template <class T>
void SpatialGraph<T>::count_edges(const Search& search) {
  const int longest = listed_.empty() ? 0 : *std::max_element(listed_.begin(), listed_.end());
  // The gaps keep the threads out of each other's cache lines.
  const std::size_t room = longest + 2 * kSpareEdges;
  std::vector<int> neighbors(threads_ * room);
  std::vector<Vec3<T>> separations(threads_ * room);
  std::vector<double> closest_squared(threads_);
  for_each_part({0, owned()}, threads_, [&](int part, Range centres) {
    double closest = kInfinity;
    for (int centre = centres.begin; centre < centres.end; ++centre) {
      const auto found =
          search.write_edges(centre, longest, &neighbors[part * room], &separations[part * room]);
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
void SpatialGraph<T>::fill_as_counted(const Search& search) {
  int* const neighbor = neighbor_.reserve(edges() + kSpareEdges);
  Vec3<T>* const separation = separation_.reserve(edges() + kSpareEdges);
  for_each_part({0, owned()}, threads_, [&](int /*part*/, Range centres) {
    for (int centre = centres.begin; centre < centres.end; ++centre) {
      const std::int64_t first = first_[centre];
      search.write_edges(centre, first_[centre + 1] - first, neighbor + first, separation + first);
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
         first_.capacity() * sizeof(std::int64_t) + neighbor_.bytes() + separation_.bytes();
}

template class SpatialGraph<float>;
template class SpatialGraph<double>;

void EdgesByNeighbor::build(const Graph& graph, const int* centres, int count) {
  const std::size_t rows = graph.rows();
  int* const cursors = cursor_.reserve(threads_ * rows);
  std::int64_t* const first = first_.reserve(rows + 1);
  const auto for_each_edge = [&](Range places, const auto& visit) {
    for (int place = places.begin; place < places.end; ++place) {
      const std::int64_t* span = graph.first() + centres[place];
      const int* neighbor = graph.neighbor() + span[0];
      const int slots = static_cast<int>(span[1] - span[0]);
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
