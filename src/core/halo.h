#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cuda/signal_view.h"
#include "core/memory/matrix_view.h"
#include "core/settings.h"

namespace halo {

struct Neighborhood;

enum class Scalar : std::uint8_t { float32, float64 };

/// A dense, row-major array of `NeighborList::rows` rows.
struct Rows {
  static constexpr int kAll = -1;

  void* data = nullptr;
  int width = 0;  ///< scalars in a row
  Scalar scalar = Scalar::float64;
  Device device = Device::cpu;  ///< device rows are ordered on `Settings::cuda_stream`
  int selection = kAll;         ///< or what `Halo::select` gave in this evaluation
  bool is_by_atom = false;      ///< has a row for each atom instead; for `reverse` alone
  /// During a `reverse` the caller only adds to these rows, atomically, so the halo may do so too.
  bool takes_atomics = false;
  /// Of a `forward` under a selection: the gradients will return through an `Outbox`.
  bool prepares_outbox = false;

  std::size_t row_bytes() const {
    return static_cast<std::size_t>(width) * (scalar == Scalar::float32 ? 4 : 8);
  }
};

template <class T>
constexpr Scalar kScalarOf = sizeof(T) == 4 ? Scalar::float32 : Scalar::float64;

template <class T>
Rows as_rows(const MatrixView<T>& whole, Device device) {
  return {whole.data, whole.stride, kScalarOf<T>, device};
}

inline Rows rows_by_atom(double* values, int width, Device device) {
  return {values, width, Scalar::float64, device, Rows::kAll, true};
}

/// Lets a GPU's kernel write the messages of a `reverse` itself, and send them off while it runs
/// on.
struct Outbox {
  /// [ghost rows]: a row of zeros to add to, or null for a ghost that does not travel.
  void* const* rows = nullptr;
  cuda::SignalView filled;
};

/// The rows of all ranks, in the order of the ranks, on the host.
struct AllRows {
  std::vector<double> values;  ///< [rows][width]
  std::size_t first = 0;       ///< the row at which this rank's own begin
};

/// The rows that go to other ranks and to this one, or that come from them.
struct RankRows {
  struct Run {
    int rank;
    std::size_t first, count;
  };

  void* data = nullptr;
  std::vector<Run> runs;  ///< by rising rank, and only of ranks that have rows

  std::size_t end() const { return runs.empty() ? 0 : runs.back().first + runs.back().count; }
  /// Behind the others.
  void add(int rank, std::size_t count) {
    if (count > 0) runs.push_back({rank, end(), count});
  }
};

/// Moves rows between owners and ghosts. Every call is collective: all ranks make the same calls
/// with the same widths in the same order, also with no atoms.
class Halo {
 public:
  virtual ~Halo() = default;
  /// False when no rank has a ghost row, so that `forward` and `reverse` may be left out.
  virtual bool needed() const = 0;
  /// Copies owners' rows to their ghosts.
  virtual void forward(const Rows& rows) = 0;
  /// Adds ghosts' rows to their owners. Ghost rows are undefined afterwards.
  virtual void reverse(const Rows& rows) = 0;
  /// Sums host values over all ranks, in place.
  virtual void sum(double* values, int count) = 0;
  /// Sums the first `sums` of them, and takes the largest of each other. All get the same bits.
  virtual void agree(double* /*values*/, int /*sums*/, int /*count*/) {}
  /// Gives every rank the host rows [rows][width] of all. Ranks may differ in `rows`.
  virtual AllRows all_gather(const double* values, std::size_t rows, int width) = 0;

  virtual int ranks() const { return 1; }
  virtual int rank() const { return 0; }
  /// Tells the ranks of `sent` how many rows are to come, and returns the runs that will come here.
  /// It and the next are only for several ranks, and send nothing to a rank that has no run.
  virtual RankRows announce(const RankRows& /*sent*/) { return {}; }
  /// Gives each rank, this one too, its rows. A row is made of 32-bit words.
  virtual void all_to_all(const RankRows& /*sent*/, const RankRows& /*received*/,
                          std::size_t /*row_bytes*/, Device /*device*/) {}

  /// Under the selection that this returns, only ghosts within the reach of an owned atom need
  /// travel: `forward` may give the others zeros, and a later `reverse` may drop them. A GPU
  /// chooses beside the caller's last kernel, which must have waited for the edges.
  virtual int select(const Neighborhood& /*around*/) { return Rows::kAll; }

  /// Each lets the messages of the next `forward`, or of the next `reverse` or `return_forces`,
  /// leave early. What they send must be final: the boundary's rows, or the ghosts'. Until that
  /// call, the halo writes no owned row, and the caller touches no ghost's.
  virtual void start_forward(const Rows& /*rows*/) {}
  virtual void start_reverse(const Rows& /*rows*/) {}
  /// In place of `start_reverse`, on a GPU and with a split list. The caller's next kernels fill
  /// it. A halo may have none.
  virtual Outbox open_outbox(const Rows& /*rows*/) { return {}; }
  /// Most MPI libraries move a large message only while they are called. So a host that computes
  /// after a start should call this now and then, from the thread that started it.
  virtual void progress() {}

  /// True while the ghosts' positions are on their way. Only a GPU's evaluator that overlaps
  /// messages meets this. It may do the interior's work, and must wait before any other call of the
  /// halo.
  virtual bool owes_positions() const { return false; }
  virtual void await_positions() {}

  /// True if the halo will add the ghosts' entries of `Tallies::force` to their owners' after this
  /// evaluation. An evaluator may then do so itself, with those or with sums of its own.
  virtual bool returns_forces() const { return false; }
  virtual void return_forces(const Rows& /*forces*/) {}
};

/// The halo of a single rank whose ghosts are all folded.
class NoHalo : public Halo {
 public:
  bool needed() const override { return false; }
  void forward(const Rows& /*rows*/) override {}
  void reverse(const Rows& /*rows*/) override {}
  void sum(double* /*values*/, int /*count*/) override {}
  AllRows all_gather(const double* values, std::size_t rows, int width) override {
    return {{values, values + rows * width}, 0};
  }
};

}  // namespace halo
