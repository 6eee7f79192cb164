// What the pair style says about the model in use, each thing once.
#pragma once

#include "lammps/subdomain.h"

namespace halo::lammps {

class StyleLog {
 public:
  /// Warns of the settings that have no effect.
  StyleLog(LAMMPS* lmp, const Subdomain& subdomain, const StyleOptions& options);

  /// Collective, after an evaluation, when the memory is known.
  void describe_model();
  /// Takes each step's `Totals::method`.
  void note_method(std::string_view method);
  /// True until two atoms have come closer than the model can tell.
  bool watches_distances() const { return trusted_distance_ > 0; }
  void note_closest_distance(double distance);
  /// The first comes before a run. In a run of dynamics, the second says when the route changes.
  void expect_positions(bool are_direct) { expects_positions_ = are_direct; }
  void note_positions();

 private:
  LAMMPS* lmp_;
  const Subdomain& subdomain_;
  double trusted_distance_ = subdomain_.info().shortest_trusted_distance;
  bool expects_positions_ = false;
  bool has_positions_ = false;
  bool wishes_positions_;  ///< until it has been said that the wish is not met
  bool is_described_ = false;
  std::string method_;
};

}  // namespace halo::lammps
