// The reciprocal half of the Ewald sum:
//
//   spread the charges -> FFT -> solve -> inverse FFT -> gather the potentials and their gradients
//
// Each rank holds some planes of the mesh, wherever its own atoms are, and is sent the charges that
// touch them. Between the transforms of planes and of columns, the ranks trade planes for rows.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/coulomb/stencil_work.h"
#include "core/coulomb/transforms.h"
#include "core/coulomb/tuning.h"
#include "core/coulomb/wave_work.h"
#include "core/memory/buffer.h"

namespace halo::coulomb {

/// The owned atoms, and where their results go.
struct MeshJob {
  int owned;
  BySet<Charge> charges;
  BySet<Site> sites;
  const Frame* frame;
  double* virials;  ///< [sets][6], to add this rank's share to; or null
  bool site_virials;
};

template <class T, class Space>
class Mesh {
 public:
  Mesh(const Space& space, const std::array<int, 3>& size, int sets, const Halo& halo)
      : space_(space),
        size_(size),
        sets_(sets),
        ranks_(halo.ranks()),
        planes_(part(0, halo.rank())),
        rows_(part(1, halo.rank())) {
    const int layers = planes_.size() * sets, columns = rows_.size() * sets * row_length();
    const std::size_t in_planes = std::size_t{1} * layers * size[1] * row_length();
    const std::size_t in_columns = std::size_t{1} * size[0] * columns;
    space.admit((in_planes + std::max(in_planes, in_columns)) * sizeof(Complex<T>));
    points_.reserve(in_planes);
    waves_.reserve(std::max(in_planes, in_columns));
    transforms_ = space.transforms({sizeof(T) == sizeof(double),
                                    {size[0], size[1], size[2]},
                                    layers,
                                    columns,
                                    points_.data(),
                                    waves_.data()});
    make_sharpening();
    plan_messages();
  }

  /// Collective.
  void add(const MeshJob& job, Halo& halo) {
    const int count = ranks_ == 1 ? job.owned : send_charges(job, halo);
    const BySet<Charge> charges{ranks_ == 1 ? job.charges.data : arrived_.data(), sets_};
    const Planes<T> planes{reinterpret_cast<T*>(points_.data()), sets_, planes_.begin, planes_.end};
    const BySet<Field> fields{ranks_ == 1 ? nullptr : found_.reserve(items(count)), sets_};
    for (int component = kPotential; component < (job.site_virials ? 6 : 0); ++component) {
      space_.memory().zero(planes.data, sizeof(T) * items(planes_.size()) * size_[1] * size_[2]);
      space_.run_by_planes(Spread<T>{{}, charges, job.frame, planes}, count, sets_);
      convolve(job, component, halo);
      const Receiver receiver{job.charges, job.sites, job.frame, component};
      space_.run(Gather<T>{{}, charges, job.frame, planes, receiver, fields}, count, sets_);
      if (ranks_ > 1) return_fields(job.owned, receiver, halo);
    }
  }

  std::size_t memory_bytes() const {
    return points_.bytes() + waves_.bytes() + copies_.bytes() + sent_.bytes() + arrived_.bytes() +
           found_.bytes();
  }

 private:
  Range part(int axis, int rank) const { return Range{0, size_[axis]}.part(rank, ranks_); }
  int row_length() const { return size_[2] / 2 + 1; }
  std::size_t items(std::size_t atoms) const { return atoms * sets_; }

  /// The ranks whose part of an axis is not empty. There may be far more ranks than points.
  std::vector<int> holders_of(int axis) const {
    std::vector<int> holders;
    for (int point = 0; point < size_[axis]; point = part(axis, holders.back()).end) {
      holders.push_back(static_cast<int>(((point + std::int64_t{1}) * ranks_ - 1) / size_[axis]));
    }
    return holders;
  }

  /// The splines damp a wave by U = sinc^order and mix it with aliases, so it is multiplied by
  /// U^2 / (the sum of U^2 over the aliases)^2. The shortest wave has no direction, and is dropped.
  void make_sharpening() {
    std::vector<T> sharpening;
    for (const int size : size_) {
      for (int m = 0; m < size; ++m) {
        const double x = static_cast<double>(std::min(m, size - m)) / size;
        const double aliases =
            1 + std::pow(x / (1 - x), 2 * kOrder) + std::pow(x / (1 + x), 2 * kOrder);
        const double blur = m == 0 ? 1 : std::pow(std::sin(kPi * x) / (kPi * x), 2 * kOrder);
        sharpening.push_back(2 * m == size ? 0 : T(1 / (blur * aliases * aliases)));
      }
    }
    sharpening_.assign(sharpening.data(), sharpening.size());
  }

  void plan_messages() {
    std::vector<int> holder_of_plane;
    for (int k = 0; k < static_cast<int>(holders_.size()); ++k) {
      const Range planes = part(0, holders_[k]);
      holder_of_plane.resize(planes.end, k);
      of_rows_.add(holders_[k], items(planes.size()) * rows_.size());
    }
    std::vector<Range> peers;
    for (const int rank : holders_of(1)) {
      const Range rows = part(1, rank);
      peers.resize(rows.end, rows);
      of_planes_.add(rank, items(planes_.size()) * rows.size());
    }
    of_planes_.data = points_.data();
    of_rows_.data = waves_.data();
    holder_of_plane_.assign(holder_of_plane.data(), holder_of_plane.size());
    peers_.assign(peers.data(), peers.size());
  }

  /// Returns how many atoms' charges have arrived.
  int send_charges(const MeshJob& job, Halo& halo) {
    std::vector<int> counts(holders_.size());
    routes_ = {copies_.reserve(std::size_t{kOrder} * job.owned), counts_.zeroed(counts.size())};
    space_.run_in_turn(
        FindRoutes{{}, job.charges, job.frame, holder_of_plane_.data(), routes_, counts_.data()},
        job.owned);
    space_.memory().download(counts.data(), counts_.data(), counts.size() * sizeof(int));
    to_planes_.runs.clear();
    for (std::size_t k = 0; k < counts.size(); ++k) {
      const auto first = static_cast<int>(to_planes_.end());
      to_planes_.add(holders_[k], std::exchange(counts[k], first));
    }
    counts_.assign(counts.data(), counts.size());
    to_planes_.data = sent_.reserve(items(to_planes_.end()));
    space_.run(PackCharges{{}, job.charges, {sent_.data(), sets_}, routes_}, job.owned, sets_);
    from_owners_ = halo.announce(to_planes_);
    from_owners_.data = arrived_.reserve(items(from_owners_.end()));
    halo.all_to_all(to_planes_, from_owners_, sets_ * sizeof(Charge), space_.memory().device());
    return static_cast<int>(from_owners_.end());
  }

  /// They come back to where the charges left from.
  void return_fields(int owned, const Receiver& receiver, Halo& halo) {
    static_assert(sizeof(Field) == sizeof(Charge));
    from_owners_.data = found_.data();
    halo.all_to_all(from_owners_, to_planes_, sets_ * sizeof(Field), space_.memory().device());
    const BySet<Field> fields{static_cast<Field*>(to_planes_.data), sets_};
    space_.run(UnpackFields{{}, fields, routes_, receiver}, owned, sets_);
  }

  void convolve(const MeshJob& job, int component, Halo& halo) {
    transforms_->planes_to_waves();
    if (ranks_ > 1) transpose(false, halo);
    transforms_->along_columns(true);
    if (job.virials != nullptr || component != kPotential) {
      solve<true>(job, component);
    } else {
      solve<false>(job, component);
    }
    transforms_->along_columns(false);
    if (ranks_ > 1) transpose(true, halo);
    transforms_->waves_to_planes();
  }

  template <bool WithVirial>
  void solve(const MeshJob& job, int component) {
    const Solve<T, WithVirial> work{
        {},        waves_.data(),      sets_,    rows_.begin, rows_.size(),
        job.frame, sharpening_.data(), component};
    space_.run(work, size_[0] * rows_.size(), sets_, job.virials);
  }

  /// From all rows of some planes to some rows of all planes, or back. The messages pass through
  /// the points' memory, which is idle meanwhile.
  void transpose(bool goes_back, Halo& halo) {
    const int layers = planes_.size() * sets_;
    const SortRows<T> sort{{},       waves_.data(), points_.data(), layers,
                           size_[1], row_length(),  peers_.data(),  goes_back};
    if (!goes_back) space_.run(sort, layers * size_[1], 1);
    halo.all_to_all(goes_back ? of_rows_ : of_planes_, goes_back ? of_planes_ : of_rows_,
                    row_length() * sizeof(Complex<T>), space_.memory().device());
    if (goes_back) space_.run(sort, layers * size_[1], 1);
  }

  const Space& space_;
  std::array<int, 3> size_;
  int sets_;
  int ranks_;
  Range planes_, rows_;  ///< of this rank
  Buffer<Complex<T>> points_{space_.memory()}, waves_{space_.memory()};
  std::unique_ptr<Transforms> transforms_;
  Buffer<T> sharpening_{space_.memory()};

  // Only for several ranks.
  std::vector<int> holders_ = holders_of(0);      ///< the ranks that have planes
  Buffer<int> holder_of_plane_{space_.memory()};  ///< an index into them
  Buffer<Range> peers_{space_.memory()};
  Buffer<Routes::Copy> copies_{space_.memory()};
  Buffer<int> counts_{space_.memory()};  ///< by holder: the copies, and then where they begin
  Routes routes_{};
  Buffer<Charge> sent_{space_.memory()}, arrived_{space_.memory()};
  Buffer<Field> found_{space_.memory()};
  RankRows to_planes_, from_owners_;  ///< the charges
  RankRows of_planes_, of_rows_;      ///< the waves, before and after the transposition
};

}  // namespace halo::coulomb
