// Runs a GPU evaluator for a host program whose atoms live on the host.
#include <algorithm>
#include <utility>

#include "core/cuda/device_scope.h"
#include "core/cuda/replay.h"
#include "core/gpu.h"
#include "core/processor.h"

namespace halo {
namespace {

class HostStaging final : public Evaluator {
 public:
  HostStaging(std::unique_ptr<Evaluator> on_device, const Settings& settings, Device lists)
      : on_device_(std::move(on_device)),
        settings_(settings),
        lists_(lists),
        gpu_(cuda::stream_of(settings)) {}

  void set_list(const NeighborList& list) override {
    list_ = list;
    if (lists_ == Device::cuda) return on_device_->set_list(list);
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

    list_.first = nullptr;
    list_.table = upload(table_, table, owned * longest);
    list_.atom_stride = 1;
    list_.slot_stride = list.owned;
    list_.centre = upload(centre_, list.centre, list.centres);
    list_.count = upload(count_, list.count, list.centres == 0 ? 0 : list.owned);
    list_.row_of_atom = upload(row_of_atom_, list.row_of_atom, list.atoms);
    list_.atom_of_row = upload(atom_of_row_, list.atom_of_row, list.rows);
    list_.atoms_by_part = upload(atoms_by_part_, list.atoms_by_part, list.owned);
    gpu_.wait();  // the table is pinned, so its copy was only queued
    on_device_->set_list(list_);
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    const std::size_t count = list_.atoms;
    Atoms device_atoms = atoms;
    device_atoms.element_of_type = upload(element_of_type_, atoms.element_of_type, atoms.types);
    device_atoms.x = upload(x_, atoms.x, 3 * count);
    device_atoms.type = upload(type_, atoms.type, count);

    Request device_request = request;
    std::vector<Result> results = results_of(device_request, halo);
    std::size_t total = 0;
    for (const Result& result : results) total += result.count;
    double* next = results_.zeroed(total);
    double* before = before_.reserve(total);
    for (const Result& result : results) {
      *result.in_request = next;
      next += result.count;
    }

    const bool returns_forces = lists_ == Device::cuda && halo.returns_forces();
    Totals totals = on_device_->evaluate(device_atoms, halo, device_request);
    if (returns_forces) {
      halo.return_forces(rows_by_atom(device_request.tallies.force, 3, Device::cuda));
      results.front().count = std::size_t{3} * list_.owned;
    }

    // What the host's arrays hold goes up while the model is at work, so the host adds nothing.
    for (const Result& result : results) {
      double* const values = *result.in_request;
      if (result.is_added) {
        cuda::copy(before, result.on_host, result.count, side_.get());
        side_.join(gpu_.stream);
        run_on_gpu(AddValues{before, values}, static_cast<int>(result.count), gpu_.stream);
        before += result.count;
      }
      cuda::copy(result.on_host, values, result.count, gpu_.stream);
    }
    gpu_.wait();
    return totals;
  }

  std::size_t memory_bytes() const override {
    return on_device_->memory_bytes() + table_.bytes() + centre_.bytes() + count_.bytes() +
           row_of_atom_.bytes() + atom_of_row_.bytes() + atoms_by_part_.bytes() + x_.bytes() +
           type_.bytes() + results_.bytes() + before_.bytes();
  }

 private:
  struct Result {
    double** in_request;
    double* on_host;
    std::size_t count;
    bool is_added;
  };

  std::vector<Result> results_of(Request& request, const Halo& halo) const {
    std::vector<Result> results;
    const auto add = [&](double*& values, std::size_t rows, int width, bool is_added) {
      if (values != nullptr) results.push_back({&values, values, rows * width, is_added});
    };
    // Ghosts without rows take nothing, so unless a halo reads them only the owned atoms come back.
    const int targets = halo.needed() || list_.rows > list_.owned ? list_.atoms : list_.owned;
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
  static const T* upload(Buffer<T>& buffer, const T* values, std::size_t count) {
    return values == nullptr ? nullptr : buffer.assign(values, count);
  }

  std::unique_ptr<Evaluator> on_device_;
  Settings settings_;
  Device lists_;
  cuda::GpuMemory gpu_;
  cuda::Stream side_;
  NeighborList list_;
  Buffer<int> table_{gpu_}, centre_{gpu_}, count_{gpu_}, row_of_atom_{gpu_}, atom_of_row_{gpu_};
  Buffer<int> atoms_by_part_{gpu_}, type_{gpu_}, element_of_type_{gpu_};
  Buffer<double> x_{gpu_}, results_{gpu_}, before_{gpu_};
  Buffer<int> host_table_{cuda::kPinnedMemory};
};

}  // namespace

std::unique_ptr<Evaluator> stage_through_host(std::unique_ptr<Evaluator> on_device,
                                              const Settings& settings, Device lists) {
  return make_on_gpu(settings.cuda_device, [&] {
    return std::make_unique<HostStaging>(std::move(on_device), settings, lists);
  });
}

std::shared_ptr<void> lock_pages(void* data, std::size_t bytes, int cuda_device) {
  const cuda::DeviceScope scope(cuda_device);
  if (cudaHostRegister(data, bytes, cudaHostRegisterPortable) != cudaSuccess) {
    cudaGetLastError();  // or the next launch would be blamed
    return nullptr;
  }
  return {data, [cuda_device](void* locked) {
            try {
              const cuda::DeviceScope again(cuda_device);
              cuda::check(cudaHostUnregister(locked), "unlocking pages");
            } catch (const Error&) {
              // CUDA has shut down, as it does at exit.
            }
          }};
}

}  // namespace halo
