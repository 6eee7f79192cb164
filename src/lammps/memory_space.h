// The few array operations that the styles need wherever LAMMPS keeps its atoms: on the host, or on
// a GPU. On a GPU they are ordered on one stream, that of `memory()`, and none waits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/buffer.h"
#include "core/halo.h"
#include "core/portable.h"

namespace halo::lammps {

/// The part of some rows that one message carries. In a buffer, each atom takes `slots` doubles.
struct RowSlice {
  char* data = nullptr;  ///< the first scalar of the slice in row 0
  std::size_t row_bytes = 0;
  Scalar scalar = Scalar::float64;
  int scalars = 0;
  int slots = 0;
  int owned = 0;
  const int* row_of_atom = nullptr;  ///< null where every atom has its own row

  HALO_INLINE int row(int atom) const {
    return atom < owned || row_of_atom == nullptr ? atom : row_of_atom[atom];
  }
  /// True for a ghost that shares its owner's row.
  HALO_INLINE bool is_folded(int atom) const { return atom >= owned && row(atom) < owned; }
  template <class T>
  HALO_INLINE T* values(int atom) const {
    return reinterpret_cast<T*>(data + row(atom) * row_bytes);
  }
};

/// The atoms of a message: those that LAMMPS lists for sending, or a run of ghosts.
struct MessageAtoms {
  int count = 0;
  const int* listed = nullptr;
  int first_ghost = 0;

  HALO_INLINE bool are_ghosts() const { return listed == nullptr; }
  HALO_INLINE int operator[](int i) const { return are_ghosts() ? first_ghost + i : listed[i]; }
};

/// Three numbers for each atom, in whatever precision and layout LAMMPS was built with.
struct Vectors {
  void* data = nullptr;
  Scalar scalar = Scalar::float64;
  std::int64_t atom_stride = 3;
  std::int64_t axis_stride = 1;

  bool is_plain() const {
    return scalar == Scalar::float64 && atom_stride == 3 && axis_stride == 1;
  }
};

class MemorySpace {
 public:
  virtual ~MemorySpace() = default;
  virtual const Memory& memory() const = 0;

  /// Copies rows into a buffer. A run of ghosts sends zeros for its folded atoms, whose share is
  /// already in their owners' rows.
  virtual void pack(const RowSlice& rows, const MessageAtoms& atoms, double* buffer) = 0;
  /// Adds a buffer to listed atoms' rows, or copies it to the unfolded ones of a run of ghosts.
  virtual void unpack(const RowSlice& rows, const MessageAtoms& atoms, const double* buffer) = 0;

  /// to = from, and to += from, between LAMMPS's vectors and rows of three doubles.
  virtual void read_vectors(const Vectors& from, int atoms, double* to) = 0;
  virtual void add_vectors(const double* from, int atoms, const Vectors& to) = 0;
};

std::unique_ptr<MemorySpace> make_host_space();
std::unique_ptr<MemorySpace> make_cuda_space(int device, void* stream);

}  // namespace halo::lammps
