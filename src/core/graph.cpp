#include "core/graph.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/edge_tally.h"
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

/// Writes the neighbours that are not beyond the cutoff, which includes those at NaN.
int select_neighbors(const NeighborList list, const Atoms atoms, int centre, double cutoff,
                     bool has_unseen_types, int* selected) {
  const int listed = list.count[centre];
  int count = 0;
  for (int slot = 0; slot < listed; ++slot) {
    const int atom = list.neighbor(centre, slot);
    if (has_unseen_types && atoms.element(atom) < 0) continue;
    const Vec3<double> d = atoms.separation(centre, atom);
    // Whether a pair is in the skin is unpredictable, so this does not branch on it.
    selected[count] = atom;
    count += dot(d, d) >= cutoff * cutoff ? 0 : 1;
  }
  return count;
}

}  // namespace

void Graph::select(const NeighborList& list, const Atoms& atoms, double cutoff) {
  check_positions(list, atoms);
  owned_ = list.owned;
  element_.resize(list.rows);
  for (int row = 0; row < list.rows; ++row) element_[row] = atoms.element(list.atom_in(row));

  first_selected_.assign(owned_, 0);
  std::int64_t listed = 0;
  for (int k = 0; k < list.centres; ++k) {
    first_selected_[list.centre[k]] = listed;
    listed += list.count[list.centre[k]];
  }
  selected_.reserve(listed);

  const bool has_unseen_types =
      std::any_of(element_.begin(), element_.end(), [](int element) { return element < 0; });
  first_.assign(static_cast<std::size_t>(owned_) + 1, 0);
  for_each_part({0, list.centres}, threads_, [&](int /*part*/, Range range) {
    for (int k = range.begin; k < range.end; ++k) {
      const int centre = list.centre[k];
      if (element_[centre] < 0) continue;
      first_[centre + 1] = select_neighbors(list, atoms, centre, cutoff, has_unseen_types,
                                            selected_.data() + first_selected_[centre]);
    }
  });
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
}

void Graph::fill(const NeighborList& list, const Atoms& atoms) {
  int* const neighbor = neighbor_.reserve(edges());
  Vec3<double>* const separation = separation_.reserve(edges());

  struct Finding {
    double closest_squared = std::numeric_limits<double>::infinity();
    int bad_centre = -1;
    int bad_neighbor = -1;
  };
  std::vector<Finding> findings(threads_);
  for_each_part({0, owned_}, threads_, [&, list, atoms](int part, Range range) {
    Finding finding;
    for (int centre = range.begin; centre < range.end; ++centre) {
      const int* selected = selected_.data() + first_selected_[centre];
      for (std::int64_t edge = first_[centre]; edge < first_[centre + 1]; ++edge) {
        const int atom = *selected++;
        const Vec3<double> d = atoms.separation(centre, atom);
        const double squared = dot(d, d);
        if (!is_sound_distance(squared) && finding.bad_centre < 0) {
          finding.bad_centre = centre;
          finding.bad_neighbor = atom;
        }
        finding.closest_squared = std::min(finding.closest_squared, squared);
        neighbor[edge] = list.row(atom);
        separation[edge] = d;
      }
    }
    findings[part] = finding;
  });

  closest_distance_ = std::numeric_limits<double>::infinity();
  for (const Finding& finding : findings) {
    if (finding.bad_centre >= 0) throw BadGeometry(finding.bad_centre, finding.bad_neighbor);
    closest_distance_ = std::min(closest_distance_, std::sqrt(finding.closest_squared));
  }
}

std::size_t Graph::selection_bytes() const {
  return element_.capacity() * sizeof(int) +
         (first_.capacity() + first_selected_.capacity()) * sizeof(std::int64_t) +
         selected_.bytes();
}

std::size_t Graph::memory_bytes() const {
  return selection_bytes() + neighbor_.bytes() + separation_.bytes();
}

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

std::size_t EdgesByNeighbor::memory_bytes() const {
  return first_.bytes() + cursor_.bytes() + entries_.bytes();
}

}  // namespace halo
