#include "lammps/device/placement.h"

#include <algorithm>

#include "comm.h"
#include "core/error.h"
#include "core/gpu.h"
#include "lammps/comm/cuda_aware_mpi.h"
#include "lammps/device/launcher.h"
#include "universe.h"

namespace halo::lammps {
namespace {

/// This rank among the ranks of its partition that give the same name.
struct Peers {
  int rank = 0;
  int count = 0;
};

Peers peers_by_name(LAMMPS* lmp, const std::string& name) {
  const std::vector<std::string> names = gather(lmp, name, true);
  return {static_cast<int>(std::count(names.begin(), names.begin() + lmp->comm->me, name)),
          static_cast<int>(std::count(names.begin(), names.end(), name))};
}

std::string node_name() {
  char name[MPI_MAX_PROCESSOR_NAME] = {};
  int length = 0;
  MPI_Get_processor_name(name, &length);
  return name;
}

/// Ranks of other partitions cannot be counted, so they are taken to be spread evenly.
int sharing_ranks(LAMMPS* lmp, const Peers& peers, int devices) {
  if (lmp->universe->nworlds == 1) return peers.count;
  return std::max(peers.count, (launched_ranks_on_node().value_or(1) + devices - 1) / devices);
}

const char* name_of(Precision precision) {
  if (precision == Precision::fast) return "fast";
  return precision == Precision::mixed ? "mixed" : "double";
}

}  // namespace

std::string Placement::summary() const {
  return text("device %s, precision %s, kernels %s", description.c_str(),
              name_of(settings.precision),
              settings.kernels == Kernels::fused ? "fused" : "reference");
}

Placement choose_placement(LAMMPS* lmp, const StyleOptions& options, const ModelInfo& model,
                           const Residence& residence) {
  Placement placement;
  placement.atoms_on_gpu = residence.gpu.has_value();
  const Peers node = peers_by_name(lmp, node_name());
  Wishes wishes = options;
  if (residence.gpu) wishes.device = Device::cuda;
  GpuChoice gpu{{}, 0, "Kokkos keeps the atoms on the host"};
  if (!residence.prefers_cpu || wishes.device || model.only_device) {
    succeed_together(lmp, [&] {
      gpu = choose_gpu(wishes, model, [&](const GpuSurvey& gpus) {
        return residence.gpu ? residence.gpu->device
                             : gpus.usable[gpu_of_this_rank(gpus.count(), node.rank)];
      });
    });
  }

  const bool all_have_one = reduce(lmp, gpu.usable, MPI_MIN) > 0;
  Settings& settings = placement.settings;
  settings = choose_settings(wishes, model, all_have_one ? gpu.ordinal : std::nullopt);
  settings.threads = lmp->comm->nthreads;
  settings.overlap = options.overlap;
  if (!all_have_one) {
    if (!options.wants_cpu()) {
      placement.remark = "device auto chose the CPU: " + first_failure(lmp, [&] {
                           if (!gpu.ordinal) throw Error(gpu.remark);
                         });
    }
    if (reduce(lmp, gpu.usable, MPI_MAX) > 0) warn(lmp, "some ranks see no GPU, so none is used");
    settings.ranks_on_device = sharing_ranks(lmp, node, 1);
    placement.description =
        text("cpu (%d thread%s per rank)", settings.threads, settings.threads == 1 ? "" : "s");
    return placement;
  }

  placement.remark = gpu.remark;
  GpuIdentity identity;
  succeed_together(lmp, [&] { identity = identify_gpu(settings.cuda_device); });
  if (residence.gpu) settings.cuda_stream = residence.gpu->stream;
  settings.ranks_on_device = sharing_ranks(lmp, peers_by_name(lmp, identity.uuid), gpu.usable);
  placement.description =
      text("cuda (%s, %d rank%s per GPU, atoms on the %s)", identity.name.c_str(),
           settings.ranks_on_device, settings.ranks_on_device == 1 ? "" : "s",
           placement.atoms_on_gpu ? "device" : "host");
  return placement;
}

void choose_device_buffers(LAMMPS* lmp, const StyleOptions& options, const Residence& residence,
                           Placement& placement) {
  placement.device_buffers =
      placement.settings.device == Device::cuda && options.pack != Device::cpu;
  if (!placement.device_buffers || lmp->comm->nprocs == 1) return;  // one rank's MPI sees no buffer
  const bool is_asked_for = options.pack == Device::cuda;
  // Where MPI cannot be asked, gpu/aware on is the user's word for it, on which LAMMPS acts too.
  placement.device_buffers =
      (is_asked_for || residence.gpu_aware != false) &&
      reduce(lmp, mpi_is_cuda_aware().value_or(residence.gpu_aware == true), MPI_MIN) > 0;
  if (!placement.device_buffers || is_asked_for || options.exchange == Route::lammps) return;

  std::string own;
  std::vector<std::string> visible;
  succeed_together(lmp, [&] {
    own = identify_gpu(placement.settings.cuda_device).uuid;
    for (const int gpu : survey_gpus().usable) visible.push_back(identify_gpu(gpu).uuid);
  });
  const std::vector<std::string> nodes = gather(lmp, node_name(), true);
  const bool hidden = hides_a_peers_gpu(node_name(), visible, nodes, gather(lmp, own, true));
  if (reduce(lmp, hidden, MPI_MAX) == 0) return;
  placement.device_buffers = false;
  placement.remark +=
      std::string(placement.remark.empty() ? "" : "; ") +
      "ranks on a node do not see each other's GPUs, so messages go through the host; with Slurm, "
      "use --gpus-per-node in place of --gpus-per-task";
}

}  // namespace halo::lammps
