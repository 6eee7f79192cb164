// Does for the engine what LAMMPS does on one rank: ghosts, a neighbour list and a halo.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/evaluator.h"
#include "support/structure.h"

namespace halo::test {

/// Which ghosts share their owner's row. `y_and_z` is as with ranks that divide only x.
enum class Folding : std::uint8_t { all, none, y_and_z };

struct Query {
  bool per_atom = true;
  int member = Request::kMean;
  std::vector<std::string> outputs;  ///< each of width 1
  bool centroid_virial = true;       ///< with `per_atom`
  Quantity quantity = Quantity::energy;
  bool totals = true;
  std::optional<Vec3<double>> moment_direction = std::nullopt;
};

/// The arrays are by owned atom, with what landed on ghosts returned to their owners.
struct Result {
  Totals totals;
  std::vector<double> force, energy, virial, centroid_virial;
  std::map<std::string, std::vector<double>> outputs;
};

class System final : private NoHalo {
 public:
  /// `range` is the cutoff plus a skin.
  System(const Structure& structure, double range, Folding folding = Folding::all);
  System(const System&) = delete;
  System& operator=(const System&) = delete;

  const NeighborList& list() const { return list_; }
  int owner(int atom) const { return owner_[atom]; }

  /// The evaluator must have been given `list()`.
  Result evaluate(Evaluator& evaluator, const Query& query = {});

  /// These change owned atoms and their images, and leave the list as it is.
  void displace(const std::vector<double>& by);  ///< [owned][3]
  void transform(const std::array<Point, 3>& matrix);
  void set_type(int atom, int type);

 private:
  void add_ghosts(const Point& box, double range);
  void assign_rows(Folding folding);
  void find_neighbors(const Point& box, double range);

  bool needed() const override { return list_.rows > list_.owned; }
  void forward(const Rows& rows) override;
  void reverse(const Rows& rows) override;

  std::vector<Point> x_;
  std::vector<int> type_, element_of_type_, owner_, row_of_atom_, atom_of_row_, centre_, count_;
  std::vector<std::vector<int>> neighbors_;
  std::vector<const int*> first_;
  NeighborList list_;
};

}  // namespace halo::test
