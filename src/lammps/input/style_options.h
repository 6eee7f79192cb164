#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/choice.h"

namespace LAMMPS_NS {
class LAMMPS;
}

namespace halo::lammps {

/// The values of the keywords `exchange` and `positions`.
enum class Route : std::uint8_t { direct, lammps };

/// The keywords of `pair_style halo`. An empty optional stands for `auto`.
struct StyleOptions : Wishes {
  std::vector<std::string> words;  ///< as typed, which is how restart files keep them

  bool counts_from_isolated_atoms = false;  ///< `energy_zero isolated`
  bool fold = true;
  std::optional<Route> exchange;  ///< direct, unless it is given
  std::optional<Route> positions;
  std::optional<bool> overlap;
  std::optional<Device> pack;    ///< where the message buffers of a model on a GPU lie
  std::optional<bool> own_list;  ///< `neighbors own`, or `neighbors lammps`
  bool profile = false;
  std::string trace_file;
};

StyleOptions parse_style_options(LAMMPS_NS::LAMMPS* lmp, const std::vector<std::string>& words);

}  // namespace halo::lammps
