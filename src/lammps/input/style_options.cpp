#include "lammps/input/style_options.h"

#include "lammps/input/word_reader.h"
#include "models/kinds.h"

namespace halo::lammps {

StyleOptions parse_style_options(LAMMPS_NS::LAMMPS* lmp, const std::vector<std::string>& words) {
  StyleOptions options;
  options.words = words;
  WordReader reader(lmp, "pair_style halo", words);
  while (!reader.done()) {
    const std::string keyword = reader.keyword();
    if (keyword == "fold") {
      options.fold = reader.logical();
    } else if (keyword == "exchange") {
      options.exchange =
          reader.choice<Route>({{"direct", Route::direct}, {"lammps", Route::lammps}});
    } else if (keyword == "positions") {
      options.positions = reader.choice<std::optional<Route>>(
          {{"auto", std::nullopt}, {"direct", Route::direct}, {"lammps", Route::lammps}});
    } else if (keyword == "overlap") {
      options.overlap = reader.choice<std::optional<bool>>(
          {{"auto", std::nullopt}, {"yes", true}, {"no", false}});
    } else if (keyword == "pack") {
      options.pack = reader.choice<std::optional<Device>>(
          {{"auto", std::nullopt}, {"host", Device::cpu}, {"device", Device::cuda}});
    } else if (keyword == "neighbors") {
      options.own_list = reader.choice<std::optional<bool>>(
          {{"auto", std::nullopt}, {"own", true}, {"lammps", false}});
    } else if (keyword == "energy_zero") {
      options.counts_from_isolated_atoms =
          reader.choice<bool>({{"model", false}, {"isolated", true}});
    } else if (keyword == "profile") {
      options.profile = reader.logical();
    } else if (keyword == "trace") {
      options.trace_file = reader.word();
    } else {
      read_wish(reader, keyword, options,
                {"fold", "exchange", "positions", "overlap", "pack", "neighbors", "profile",
                 "trace", "energy_zero"});
    }
  }
  return options;
}

}  // namespace halo::lammps
