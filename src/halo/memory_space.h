// The few array operations that the styles need, on the host or on a GPU. On a GPU they are ordered
// on one stream, that of `memory()`, and none waits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/edges/neighborhood.h"
#include "core/halo.h"
#include "core/memory/buffer.h"
#include "core/neighbor_list.h"
#include "core/portable.h"
#include "halo/packing.h"
#include "halo/vectors.h"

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

/// The atoms of a message: those listed for sending, or a run of ghosts.
struct MessageAtoms {
  int count = 0;
  const int* listed = nullptr;
  int first_ghost = 0;
  Image image{};  ///< as which the listed atoms are sent

  HALO_INLINE bool are_ghosts() const { return listed == nullptr; }
  HALO_INLINE int operator[](int i) const { return are_ghosts() ? first_ghost + i : listed[i]; }
};

/// The buffer in which the ghosts' gradients will return, and `Outbox::rows` for it.
struct ReturnRoom {
  char* buffer = nullptr;
  void** rows = nullptr;
};

/// Turns the owners' positions in a round's buffer into those of their ghosts.
struct GhostPositions {
  static constexpr std::size_t kRowBytes = 3 * sizeof(double);

  Packing packing;
  char* buffer;
  const Image* images;  ///< by place
  double cell[3][3];    ///< a vector in each row
  double* x;

  HALO_INLINE void set(int place, int axis) const {
    double value =
        reinterpret_cast<const double*>(packing.locate(buffer, place, kRowBytes).row())[axis];
    for (int k = 0; k < 3; ++k) value += images[place].along[k] * cell[k][axis];
    x[3 * packing.row(place) + axis] = value;
  }
};

/// What an atom is to the direct halo.
enum class Mark : std::uint8_t {
  none,
  folded,   ///< a ghost that uses an owned atom's row
  in_halo,  ///< any other ghost in a list, and an owned atom that lists one or is sent
};

/// Marks the halo in every `stride`th entry of one centre's list. Threads may write one mark at
/// once, but they write the same value.
HALO_INLINE void mark_entries(const NeighborList& list, int centre, int first, int stride,
                              Mark* marks) {
  const int count = list.count[centre];
  bool lists_one = false;
  for (int slot = first; slot < count; slot += stride) {
    const int atom = list.neighbor(centre, slot);
    const Mark mark = atom < list.owned ? Mark::folded : marks[atom];
    if (mark == Mark::none) marks[atom] = Mark::in_halo;
    lists_one |= mark != Mark::folded;
  }
  if (lists_one) marks[centre] = Mark::in_halo;
}

class MemorySpace {
 public:
  virtual ~MemorySpace() = default;
  virtual const Memory& memory() const = 0;
  /// Host memory that copies can reach while kernels run.
  virtual const Memory& pinned() const { return memory(); }

  /// For copies that run beside the work of `memory()`. After `join`, further work follows them.
  virtual const Memory& side() const { return memory(); }
  virtual void join() {}

  /// `mark_entries` for the whole list.
  virtual void mark_halo(const NeighborList& list, Mark* marks) = 0;
  /// Marks the atoms that are `sent`, lists the marked ones of the `owned` atoms and then the
  /// others, and returns how many were marked. It waits.
  virtual int split_atoms(const Packing& sent, int owned, Mark* marks, int* atoms_by_part) = 0;

  /// Gives slots to those of the places `sent` whose readers are within reach. `counts` lies in
  /// `pinned()`, and gets their number in each message.
  virtual void select(const Neighborhood& around, const Packing& sent, int* counts) = 0;
  virtual void gather(const Rows& rows, const Packing& packing, char* buffer) = 0;
  /// For a kernel of the model that takes the place of `gather`.
  virtual cuda::SignalView expect_gather() { return {}; }
  /// Waits for the last `gather` and all before it, but not for later work.
  virtual void await_gather() {}
  /// These three come after that wait, and may run beside the work that was queued since. The first
  /// gives zeros to the rows that were left out. A GPU also prepares `room`, if there is one.
  virtual void scatter(char* buffer, const Packing& packing, const Rows& rows,
                       const ReturnRoom& room) = 0;
  virtual void place_ghosts(const GhostPositions& positions) = 0;
  virtual void add_returned(char* buffer, const Packing& packing, const Rows& rows) = 0;

  /// Copies rows into a buffer. A run of ghosts sends zeros for its folded atoms, whose share is
  /// already in their owners' rows.
  virtual void pack(const RowSlice& rows, const MessageAtoms& atoms, double* buffer) = 0;
  /// Adds a buffer to listed atoms' rows, or copies it to the unfolded ones of a run of ghosts.
  virtual void unpack(const RowSlice& rows, const MessageAtoms& atoms, const double* buffer) = 0;

  /// to = from, and to += scale from, between LAMMPS's vectors and rows of three doubles.
  virtual void read_vectors(const Vectors& from, int atoms, double* to) = 0;
  virtual void add_vectors(const double* from, double scale, int atoms, const Vectors& to) = 0;
};

MemorySpace& host_space();
std::unique_ptr<MemorySpace> make_cuda_space(const Settings& gpu);

}  // namespace halo::lammps
