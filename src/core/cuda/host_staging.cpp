// Runs a GPU evaluator for a host program whose atoms live on the host.
#include <algorithm>
#include <utility>

#include "core/cuda/runtime.h"
#include "core/cuda/staged_halo.h"
#include "core/gpu.h"

namespace halo {
namespace {

using cuda::DeviceBuffer;

class HostStaging final : public Evaluator {
 public:
  HostStaging(std::unique_ptr<Evaluator> on_device, const Settings& settings)
      : on_device_(std::move(on_device)),
        settings_(settings),
        stream_(cuda::stream_of(settings)),
        halo_(stream_) {}

  void set_list(const NeighborList& list) override {
    int longest = 0;
    for (int k = 0; k < list.centres; ++k) longest = std::max(longest, list.count[list.centre[k]]);
    // Slot-major, as Kokkos lays lists out on a GPU: kernels are tuned for one layout.
    const std::size_t owned = list.owned;
    int* table = host_table_.reserve(owned * longest);
    constexpr int kTile = 16;  // a cache line of the table
#pragma omp parallel for num_threads(settings_.threads)
    for (int first = 0; first < list.centres; first += kTile) {
      const int end = std::min(first + kTile, list.centres);
      for (int slot = 0; slot < longest; ++slot) {
        for (int k = first; k < end; ++k) {
          const int atom = list.centre[k];
          if (slot < list.count[atom]) table[slot * owned + atom] = list.neighbor(atom, slot);
        }
      }
    }

    list_ = list;
    list_.first = nullptr;
    list_.table = upload(table_, table, owned * longest);
    list_.atom_stride = 1;
    list_.slot_stride = list.owned;
    list_.centre = upload(centre_, list.centre, list.centres);
    list_.count = upload(count_, list.count, list.centres == 0 ? 0 : list.owned);
    list_.row_of_atom = upload(row_of_atom_, list.row_of_atom, list.atoms);
    list_.atom_of_row = upload(atom_of_row_, list.atom_of_row, list.rows);
    cuda::wait_for(stream_);
    on_device_->set_list(list_);
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    const std::size_t count = list_.atoms;
    const Atoms device_atoms{upload(x_, atoms.x, 3 * count), upload(type_, atoms.type, count),
                             upload(element_of_type_, atoms.element_of_type, atoms.types),
                             atoms.types};

    Request device_request = request;
    device_request.totals = true;  // the host waits anyway, and so hears of faults at once
    const std::vector<Result> results = results_of(device_request);
    std::size_t total = 0;
    for (const Result& result : results) total += result.count;
    double* next = results_.reserve(total);
    cuda::zero(next, total, stream_);
    for (const Result& result : results) {
      *result.in_request = next;
      next += result.count;
    }

    halo_.bind(halo, list_.owned, list_.rows);
    Totals totals = on_device_->evaluate(device_atoms, halo_, device_request);

    const double* values = host_results_.reserve(total);
    cuda::copy(host_results_.data(), results_.data(), total, stream_);
    cuda::wait_for(stream_);
    for (const Result& result : results) {
      for (std::size_t k = 0; k < result.count; ++k) {
        result.on_host[k] = values[k] + (result.is_added ? result.on_host[k] : 0);
      }
      values += result.count;
    }
    return totals;
  }

  std::size_t memory_bytes() const override {
    return on_device_->memory_bytes() + table_.bytes() + centre_.bytes() + count_.bytes() +
           row_of_atom_.bytes() + atom_of_row_.bytes() + x_.bytes() + type_.bytes() +
           results_.bytes();
  }

 private:
  struct Result {
    double** in_request;
    double* on_host;
    std::size_t count;
    bool is_added;
  };

  std::vector<Result> results_of(Request& request) const {
    std::vector<Result> results;
    const auto add = [&](double*& values, std::size_t rows, int width, bool is_added) {
      if (values != nullptr) results.push_back({&values, values, rows * width, is_added});
    };
    // Folded ghosts take nothing, so without other ghosts only the owned atoms come back.
    const int targets = list_.rows == list_.owned ? list_.owned : list_.atoms;
    add(request.tallies.force, targets, 3, true);
    add(request.tallies.energy, targets, 1, true);
    add(request.tallies.virial, targets, 6, true);
    add(request.tallies.centroid_virial, targets, 9, true);
    for (OutputRequest& output : request.outputs) {
      add(output.values, list_.owned, output.width, false);
    }
    return results;
  }

  template <class T>
  const T* upload(DeviceBuffer<T>& buffer, const T* values, std::size_t count) {
    if (values == nullptr) return nullptr;
    cuda::copy(buffer.reserve(count), values, count, stream_);
    return buffer.data();
  }

  std::unique_ptr<Evaluator> on_device_;
  Settings settings_;
  cudaStream_t stream_;
  cuda::StagedHalo halo_;
  NeighborList list_;
  DeviceBuffer<int> table_, centre_, count_, row_of_atom_, atom_of_row_, type_, element_of_type_;
  DeviceBuffer<double> x_, results_;
  cuda::PinnedBuffer<int> host_table_;
  cuda::PinnedBuffer<double> host_results_;
};

}  // namespace

std::unique_ptr<Evaluator> stage_through_host(std::unique_ptr<Evaluator> on_device,
                                              const Settings& settings) {
  return make_on_gpu(settings.cuda_device,
                     [&] { return std::make_unique<HostStaging>(std::move(on_device), settings); });
}

}  // namespace halo
