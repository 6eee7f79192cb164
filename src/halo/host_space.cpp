#include <algorithm>
#include <cstring>

#include "halo/memory_space.h"

namespace halo::lammps {
namespace {

template <class T>
void add_row(const void* from, int scalars, T* row) {
  const char* bytes = static_cast<const char*>(from);
  for (int k = 0; k < scalars; ++k) {
    T value;
    std::memcpy(&value, bytes + k * sizeof(T), sizeof(T));
    row[k] += value;
  }
}

char* row_at(const Rows& rows, const Packing& packing, int place) {
  return static_cast<char*>(rows.data) + packing.row(place) * rows.row_bytes();
}

std::size_t slice_bytes(const RowSlice& rows) {
  return Rows{nullptr, rows.scalars, rows.scalar}.row_bytes();
}

class HostSpace final : public MemorySpace {
 public:
  const Memory& memory() const override { return kHostMemory; }

  void mark_halo(const NeighborList& list, Mark* marks) override {
    const NeighborList copy = list;  // which no mark can alias
    for (int k = 0; k < copy.centres; ++k) mark_entries(copy, copy.centre[k], 0, 1, marks);
  }

  int split_atoms(const Packing& sent, int owned, Mark* marks, int* atoms_by_part) override {
    for (int place = 0; place < sent.places; ++place) marks[sent.row(place)] = Mark::in_halo;
    const auto boundary = static_cast<int>(std::count(marks, marks + owned, Mark::in_halo));
    int next[2] = {boundary, 0};
    for (int atom = 0; atom < owned; ++atom) {
      atoms_by_part[next[marks[atom] == Mark::in_halo ? 1 : 0]++] = atom;
    }
    return boundary;
  }

  void select(const Neighborhood& around, const Packing& sent, int* counts) override {
    for (int message = 0; message < sent.message_count; ++message) {
      const Message& reader = sent.messages[message];
      counts[message] = 0;
      for (int place = reader.first; place < reader.first + reader.rows; ++place) {
        const bool is_needed = around.reaches(sent.rows[place], reader.ghost_rows, 0, 1);
        sent.slot[place] = is_needed ? counts[message]++ : Packing::kLeftOut;
      }
    }
  }

  void gather(const Rows& rows, const Packing& packing, char* buffer) override {
    for (int place = 0; place < packing.places; ++place) {
      char* const to = packing.locate(buffer, place, rows.row_bytes()).on_leaving(true);
      if (to != nullptr) std::memcpy(to, row_at(rows, packing, place), rows.row_bytes());
    }
  }

  void scatter(char* buffer, const Packing& packing, const Rows& rows,
               const ReturnRoom& /*room*/) override {
    for (int place = 0; place < packing.places; ++place) {
      char* const to = row_at(rows, packing, place);
      const char* from = packing.locate(buffer, place, rows.row_bytes()).on_arrival(true);
      from == nullptr ? std::memset(to, 0, rows.row_bytes())
                      : std::memcpy(to, from, rows.row_bytes());
    }
  }

  void place_ghosts(const GhostPositions& positions) override {
    for (int place = 0; place < positions.packing.places; ++place) {
      for (int axis = 0; axis < 3; ++axis) positions.set(place, axis);
    }
  }

  void add_returned(char* buffer, const Packing& packing, const Rows& rows) override {
    for (int place = 0; place < packing.places; ++place) {
      const char* from = packing.locate(buffer, place, rows.row_bytes()).row();
      if (from == nullptr) continue;
      char* const to = row_at(rows, packing, place);
      rows.scalar == Scalar::float32 ? add_row(from, rows.width, reinterpret_cast<float*>(to))
                                     : add_row(from, rows.width, reinterpret_cast<double*>(to));
    }
  }

  void pack(const RowSlice& rows, const MessageAtoms& atoms, double* buffer) override {
    for (int i = 0; i < atoms.count; ++i, buffer += rows.slots) {
      if (atoms.are_ghosts() && rows.is_folded(atoms[i])) {
        std::memset(buffer, 0, slice_bytes(rows));
      } else {
        std::memcpy(buffer, rows.values<char>(atoms[i]), slice_bytes(rows));
      }
    }
  }

  void unpack(const RowSlice& rows, const MessageAtoms& atoms, const double* buffer) override {
    for (int i = 0; i < atoms.count; ++i, buffer += rows.slots) {
      const int atom = atoms[i];
      if (atoms.are_ghosts()) {
        if (!rows.is_folded(atom)) std::memcpy(rows.values<char>(atom), buffer, slice_bytes(rows));
      } else if (rows.scalar == Scalar::float32) {
        add_row(buffer, rows.scalars, rows.values<float>(atom));
      } else {
        add_row(buffer, rows.scalars, rows.values<double>(atom));
      }
    }
  }

  // On the host, LAMMPS always offers plain arrays.
  void read_vectors(const Vectors& from, int atoms, double* to) override {
    kHostMemory.copy(to, from.data, 3 * sizeof(double) * atoms);
  }
  void add_vectors(const double* from, double scale, int atoms, const Vectors& to) override {
    for (std::size_t i = 0; i < std::size_t{3} * atoms; ++i) {
      static_cast<double*>(to.data)[i] += scale * from[i];
    }
  }
};

}  // namespace

MemorySpace& host_space() {
  static HostSpace space;
  return space;
}

}  // namespace halo::lammps
