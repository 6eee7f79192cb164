#include "lammps/log/style_log.h"

#include "update.h"

namespace halo::lammps {

StyleLog::StyleLog(LAMMPS* lmp, const Subdomain& subdomain, const StyleOptions& options)
    : lmp_(lmp), subdomain_(subdomain), wishes_positions_(options.positions == Route::direct) {
  const Settings& settings = subdomain.placement().settings;
  for (const std::string& warning : unmet_wishes(options, *subdomain.model().model, settings)) {
    warn(lmp, warning);
  }
  const ListChoice& list = subdomain.placement().list;
  if (options.own_list == true && !list.is_own) {
    warn(lmp, "neighbors own has no effect; the style takes " + list.description);
  }
  if (options.overlap == true && options.exchange == Route::lammps) {
    warn(lmp, "overlap yes has no effect under exchange lammps");
  } else if (options.overlap == true && !subdomain.info().overlaps_messages) {
    warn(lmp, "overlap yes has no effect: only HIP-NN models compute while messages travel");
  }
  if (options.pack != Device::cuda) return;
  if (settings.device == Device::cpu) {
    warn(lmp, "pack device has no effect: the model runs on the CPU");
  } else if (options.exchange == Route::lammps) {
    warn(lmp, "pack device has no effect: under exchange lammps, LAMMPS chooses the buffers");
  }
}

void StyleLog::describe_model() {
  if (std::exchange(is_described_, true)) return;
  const ModelInfo& info = subdomain_.info();
  const Placement& placement = subdomain_.placement();
  const double bytes = reduce(lmp_, static_cast<double>(subdomain_.memory_bytes()), MPI_SUM);
  write_log(lmp_, text("Pair style halo: model %s: %s\n"
                       "  cutoff %.10g, layers %d, units %s (file: %s)\n"
                       "  %s, memory %.3g kB per atom\n  %s\n",
                       subdomain_.model().source.path.c_str(), info.description.c_str(),
                       info.cutoff, info.layers, lmp_->update->unit_style, info.file_units.c_str(),
                       placement.summary().c_str(),
                       bytes / 1e3 / std::max(static_cast<double>(lmp_->atom->natoms), 1.0),
                       placement.list.description.c_str()));
  for (const std::string& line : {subdomain_.describe_exchange(), placement.remark}) {
    if (!line.empty()) write_log(lmp_, "  " + line + "\n");
  }
}

void StyleLog::note_positions() {
  if (lmp_->update->whichflag != 1) return;
  if (!expects_positions_ && std::exchange(wishes_positions_, false)) {
    warn(lmp_,
         "positions direct has no effect here; the manual's page on many GPUs says what it needs");
  }
  if (std::exchange(has_positions_, expects_positions_) == expects_positions_) return;
  write_log(lmp_, text("Pair style halo: the ghosts' positions travel %s\n",
                       has_positions_ ? "directly" : "through LAMMPS"));
}

void StyleLog::note_method(std::string_view method) {
  if (method == method_) return;
  const std::string lead = method_.empty() ? "  " : "Pair style halo: now ";
  method_ = method;
  write_log(lmp_, lead + method_ + "\n");
}

void StyleLog::note_closest_distance(double distance) {
  if (distance >= trusted_distance_) return;
  warn(lmp_, text("two atoms are %.4g apart at step %lld, and the model cannot tell distances "
                  "below %.4g; consider the zbl keyword. This is said only once",
                  distance, static_cast<long long>(lmp_->update->ntimestep), trusted_distance_));
  trusted_distance_ = 0;
}

}  // namespace halo::lammps
