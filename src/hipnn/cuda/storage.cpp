#include "hipnn/cuda/storage.h"

#include <algorithm>
#include <string>

#include "core/error.h"

namespace halo::hipnn::gpu {
namespace {

std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  cuda::check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  return free;
}

/// Smaller chunks would leave the GPU idle, for little memory saved.
constexpr int kFewestCentres = 16;
constexpr int kMostChunks = 1024;

}  // namespace

template <class T>
Storage<T>::Storage(const Settings& settings)
    : settings_(settings), share_(free_bytes() / std::max(1, settings.ranks_on_device)) {}

template <class T>
std::size_t Storage<T>::bytes() const {
  return graph_.memory_bytes() + senders_.memory_bytes() + rows_.bytes() + workspace_.bytes();
}

template <class T>
std::size_t Storage<T>::budget() const {
  // The rest is left for LAMMPS, whose lists and buffers grow too.
  const std::size_t available = free_bytes() + bytes();
  if (settings_.memory_bytes != 0) return std::min(settings_.memory_bytes, available / 20 * 19);
  return std::min(share_, available) / 20 * 17;
}

/// Cuts the owned atoms into runs of about equal work. LAMMPS sorts atoms in space, so the runs are
/// slabs, and few rows are senders in more than one. Until the list is sorted, each chunk is taken
/// to have as many senders as centres.
template <class T>
Plan Storage<T>::split(int chunks, bool keeps_workspaces, bool has_senders) const {
  const std::vector<int>& first_slot = graph_.host_first_slot();
  const int owned = graph_.view().list.owned;
  const auto work_before = [&](int atom) { return std::int64_t{first_slot[atom]} + 16L * atom; };
  Plan plan{{}, keeps_workspaces};
  for (int k = 1, first = 0; first < owned; ++k) {
    const std::int64_t target = work_before(owned) * k / chunks;
    int end = k >= chunks ? owned : first + 1;
    while (end < owned && work_before(end) < target) ++end;
    plan.chunks.push_back({first, end - first, first_slot[first],
                           first_slot[end] - first_slot[first], 0, has_senders ? end - first : 0});
    first = end;
  }
  return plan;
}

template <class T>
bool Storage<T>::adopt_if_it_fits(Plan plan, const Networks<T>& networks, std::size_t room) {
  const auto fits = [&] {
    last_need_ = networks.workspace_bytes(plan);
    return last_need_ <= workspace_.bytes() || with_slack(last_need_) <= room;
  };
  if (!fits()) return false;
  if (networks.needs_senders()) senders_.sort(graph_, plan.chunks, cuda::stream_of(settings_));
  if (!fits()) return false;
  workspace_.reserve(last_need_);
  plan_ = std::move(plan);
  return true;
}

template <class T>
void Storage<T>::fit(const NeighborList& list, Networks<T>& networks) {
  cudaStream_t stream = cuda::stream_of(settings_);
  graph_.count_slots(list, stream);
  const bool has_senders = networks.needs_senders();
  const std::size_t slot_bytes =
      cuda::DeviceGraph<T>::kBytesPerSlot + (has_senders ? cuda::Senders<T>::kBytesPerSlot : 0);
  const std::size_t row_bytes = networks.take_rows(Arena(), list);
  const std::size_t whole = graph_.slots() * slot_bytes + row_bytes + 6 * sizeof(int) * list.rows;
  const std::size_t held = bytes() - workspace_.bytes();
  const std::size_t fixed = std::max(with_slack(whole), held);
  const Plan single = split(1, true, has_senders);

  // Asking the driver is slow, and needless while the last plan's memory serves.
  const bool is_settled = plan_.keeps_workspaces && whole <= held && workspace_.bytes() > 0;
  const auto take_whole = [&] {
    graph_.fill_slots(stream);
    networks.take_rows(Arena(rows_.reserve(row_bytes)), list);
  };
  if (is_settled) {
    take_whole();
    if (adopt_if_it_fits(single, networks, 0)) return;
  }

  const std::size_t limit = budget();
  const int most_chunks = std::clamp(list.owned / kFewestCentres, 1, kMostChunks);
  if (fixed <= limit) {
    const std::size_t room = limit - fixed;
    if (workspace_.bytes() > room) workspace_.release();
    if (!is_settled) take_whole();
    if (adopt_if_it_fits(single, networks, room)) return;
    // Starting from the last count saves sorting for plans that failed before.
    const int last_count = static_cast<int>(plan_.chunks.size());
    for (int chunks = std::clamp(last_count, 1, most_chunks);;
         chunks = std::min(most_chunks, chunks + 1 + chunks / 4)) {
      if (adopt_if_it_fits(split(chunks, false, has_senders), networks, room)) return;
      if (chunks == most_chunks) break;
    }
  } else {
    last_need_ = networks.workspace_bytes(split(most_chunks, false, has_senders));
  }
  plan_ = {};
  throw Error("not enough GPU memory: " + std::to_string(list.owned) + " atoms on this rank need " +
              std::to_string(fixed + with_slack(last_need_)) + " bytes or more, and " +
              std::to_string(limit) +
              " bytes are available; raise the memory keyword, or use more GPUs");
}

template class Storage<float>;
template class Storage<double>;

}  // namespace halo::hipnn::gpu
