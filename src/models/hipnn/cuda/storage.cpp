#include "models/hipnn/cuda/storage.h"

#include <algorithm>
#include <string>

#include "core/error.h"

namespace halo::hipnn::gpu {
namespace {

/// Smaller chunks would leave the GPU idle, for little memory saved.
constexpr int kFewestCentres = 16;
constexpr int kMostChunks = 1024;

}  // namespace

template <class T>
Storage<T>::Storage(const Parameters& parameters, const Settings& settings, Networks<T>& networks)
    : settings_(settings),
      networks_(networks),
      share_(cuda::free_bytes() / std::max(1, settings.ranks_on_device)),
      graph_(deepest_network(parameters) > 1, inner_cutoff(parameters),
             parameters.elements.size() > 1),
      plan_(parameters) {}

template <class T>
std::size_t Storage<T>::bytes() const {
  return graph_.memory_bytes() + plan_.memory_bytes() + rows_.bytes() + workspace_.bytes() +
         networks_.moments().bytes();
}

template <class T>
std::size_t Storage<T>::budget() const {
  // The rest is left for LAMMPS, whose lists and buffers grow too.
  const std::size_t available = cuda::free_bytes() + bytes();
  if (settings_.memory_bytes != 0) return std::min(settings_.memory_bytes, available / 20 * 19);
  return std::min(share_, available) / 20 * 17;
}

template <class T>
bool Storage<T>::adopt_if_it_fits(int chunks, bool keeps_workspaces, std::size_t room) {
  cudaStream_t stream = cuda::stream_of(settings_);
  Cut cut = plan_.cut(graph_.view().list, chunks, keeps_workspaces);
  std::size_t workspace = 0;
  bool plan_grows = false;
  const auto fits = [&] {
    const std::size_t senders = plan_.needed_bytes(graph_.view().list, cut);
    workspace = networks_.workspace_bytes(cut);
    plan_grows = senders > plan_.memory_bytes();
    last_need_ = workspace + senders;
    return (workspace <= workspace_.bytes() && !plan_grows) || with_slack(last_need_) <= room;
  };
  if (!fits()) return false;
  plan_.count_senders(graph_.view(), cut, stream);
  if (!fits()) return false;
  if (plan_grows) workspace_.release();  // what it has to spare may be the room for that
  workspace_.reserve(workspace);
  plan_.adopt(graph_.view(), std::move(cut), stream);
  return true;
}

template <class T>
void Storage<T>::fit(const NeighborList& list) {
  cudaStream_t stream = cuda::stream_of(settings_);
  graph_.count_slots(list, stream);
  const std::size_t row_bytes = networks_.take_rows(Arena(), list);
  const std::size_t whole =
      graph_.needed_bytes() + row_bytes + (has_moments_ ? networks_.moment_bytes() : 0);
  const std::size_t held = bytes() - workspace_.bytes() - plan_.memory_bytes();
  const std::size_t fixed = std::max(with_slack(whole), held);

  // Asking the driver is slow, and needless while the last plan's memory serves.
  const bool is_settled =
      plan_.chosen().keeps_workspaces && whole <= held && workspace_.data() != nullptr;
  const auto take_whole = [&] {
    graph_.fill_slots(stream);
    networks_.take_rows(Arena(rows_.reserve(row_bytes)), list);
  };
  if (is_settled) {
    take_whole();
    if (adopt_if_it_fits(1, true, 0)) return;
  }

  const std::size_t limit = budget();
  const int most_chunks = std::clamp(list.owned / kFewestCentres, 1, kMostChunks);
  if (fixed <= limit) {
    const std::size_t room = limit - fixed;
    if (workspace_.bytes() + plan_.memory_bytes() > room) workspace_.release();
    if (!is_settled) take_whole();
    if (adopt_if_it_fits(1, true, room)) return;
    // Starting from the last count saves counting for plans that failed before.
    const int last_count = static_cast<int>(plan_.chosen().chunks.size());
    for (int chunks = std::clamp(last_count, 1, most_chunks);;
         chunks = std::min(most_chunks, chunks + 1 + chunks / 4)) {
      if (adopt_if_it_fits(chunks, false, room)) return;
      if (chunks == most_chunks) break;
    }
  } else {
    last_need_ = networks_.workspace_bytes(plan_.cut(list, most_chunks, false));
  }
  throw Error("not enough GPU memory: " + std::to_string(list.owned) + " atoms on this rank need " +
              std::to_string(fixed + with_slack(last_need_)) + " bytes or more, and " +
              std::to_string(limit) +
              " bytes are available; raise the memory keyword, or use more GPUs");
}

template <class T>
void Storage<T>::fit_moments() {
  const NeighborList list = graph_.view().list;
  has_moments_ = true;
  workspace_.release();
  try {
    fit(list);
  } catch (const Error&) {
    has_moments_ = false;
    fit(list);
    throw;
  }
}

template class Storage<float>;
template class Storage<double>;

}  // namespace halo::hipnn::gpu
