#include <cstring>

#include "lammps/memory_space.h"

namespace halo::lammps {
namespace {

template <class T>
void add_row(const double* slots, int scalars, T* row) {
  const char* bytes = reinterpret_cast<const char*>(slots);
  for (int k = 0; k < scalars; ++k) {
    T value;
    std::memcpy(&value, bytes + k * sizeof(T), sizeof(T));
    row[k] += value;
  }
}

std::size_t slice_bytes(const RowSlice& rows) {
  return Rows{nullptr, rows.scalars, rows.scalar}.row_bytes();
}

class HostSpace final : public MemorySpace {
 public:
  const Memory& memory() const override { return kHostMemory; }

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
  void add_vectors(const double* from, int atoms, const Vectors& to) override {
    for (std::size_t i = 0; i < std::size_t{3} * atoms; ++i) {
      static_cast<double*>(to.data)[i] += from[i];
    }
  }
};

}  // namespace

std::unique_ptr<MemorySpace> make_host_space() {
  return std::make_unique<HostSpace>();
}

}  // namespace halo::lammps
