// The model-level work of an evaluation on the GPU: schedule, exchanges, heads and tallies.
#include <algorithm>
#include <array>
#include <string>

#include "core/error.h"
#include "core/trace.h"
#include "hipnn/cuda/networks.h"
#include "hipnn/cuda/pair_sums.h"
#include "hipnn/cuda/storage.h"
#include "hipnn/cuda_evaluator.h"
#include "hipnn/extent.h"

namespace halo::hipnn {
namespace gpu {
namespace {

template <class T>
class CudaEvaluator final : public Evaluator {
 public:
  CudaEvaluator(const Parameters& parameters, const Settings& settings)
      : parameters_(parameters),
        settings_(settings),
        stream_(cuda::stream_of(settings)),
        schedule_(make_schedule(parameters)),
        networks_(parameters),
        storage_(settings, static_cast<int>(parameters.charge_heads.size())),
        totals_(parameters.members),
        replays_(2 * (schedule_.size() + 1)) {
    for (const Repulsion& term : parameters.repulsions) {
      repulsion_tables_.push_back(
          {cuda::DeviceBuffer<double>(term.strength), cuda::DeviceBuffer<double>(term.shape)});
    }
    std::vector<int> numbers;
    for (const Element& element : parameters.elements) numbers.push_back(element.number);
    numbers_ = cuda::DeviceBuffer<int>(numbers);
  }

  void set_list(const NeighborList& list) override {
    totals_.throw_if_bad_geometry();
    const Timed timed(*this, "list", stream_);
    ++lists_;
    storage_.fit(list, networks_);
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    totals_.throw_if_bad_geometry();
    const Step step{atoms, request, member_weights(parameters_, request), totals_.view(request)};

    // A stretch runs up to the next exchange, and prepares it.
    for (std::size_t first = 0; first <= schedule_.size();) {
      std::size_t last = first;
      while (last < schedule_.size() && !(halo.needed() && schedule_[last].is_exchange())) ++last;
      run_stretch(step, first, last);
      if (last < schedule_.size()) exchange(schedule_[last], halo);
      first = last + 1;
    }
    return totals_.finish(request, stream_);
  }

  std::size_t memory_bytes() const override { return storage_.bytes(); }

 private:
  struct Step {
    const Atoms& atoms;
    const Request& request;
    MemberWeights weights;
    cuda::TotalsView totals;
  };

  /// A traced stage, which lasts until the device has done it.
  class Timed {
   public:
    Timed(const CudaEvaluator& owner, const char* stage, cudaStream_t stream, int layer = 0)
        : scope_(owner.settings_.trace, stage, layer),
          stream_(stream),
          waits_(owner.settings_.trace != nullptr) {}
    ~Timed() {
      if (waits_) cudaStreamSynchronize(stream_);
    }
    Timed(const Timed&) = delete;
    Timed& operator=(const Timed&) = delete;

   private:
    TraceScope scope_;
    cudaStream_t stream_;
    bool waits_;
  };

  const NeighborList& list() const { return storage_.graph().view().list; }

  int charge_head(std::size_t index) const {
    return static_cast<int>(parameters_.energy_heads.size() + index);
  }

  /// The place after the last stage stands for the end of the step.
  void run_stretch(const Step& step, std::size_t first, std::size_t last) {
    const auto launches = [&](cudaStream_t stream) {
      if (first == 0) begin(step, stream);
      for (std::size_t k = first; k <= last && k < schedule_.size(); ++k) {
        run(schedule_[k], step, stream);
      }
      if (last == schedule_.size()) finish(step, stream);
    };
    // Only the requests of plain MD come often enough to be worth recording.
    const Request& request = step.request;
    const Tallies& tallies = request.tallies;
    const bool is_routine = request.member == Request::kMean && request.outputs.empty() &&
                            tallies.energy == nullptr && tallies.virial == nullptr &&
                            tallies.centroid_virial == nullptr;
    if (!is_routine || settings_.trace != nullptr) return launches(stream_);
    const auto address = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data); };
    replays_[2 * first + (request.totals ? 1 : 0)].run(
        {lists_, last, address(step.atoms.x), address(step.atoms.type),
         address(step.atoms.element_of_type), address(tallies.force)},
        stream_, recorder_, launches);
  }

  void begin(const Step& step, cudaStream_t stream) {
    const Timed timed(*this, "graph", stream);
    totals_.begin(step.request, stream);
    storage_.graph().find_edges(step.atoms, network_cutoff(parameters_), step.totals, stream);
    if (networks_.needs_senders()) storage_.senders().group_edges(storage_.graph().view(), stream);
    networks_.encode(step.atoms, step.weights, stream);
  }

  void run(const Stage& stage, const Step& step, cudaStream_t stream) {
    if (stage.kind == StageKind::send_charges) {
      predict_charges(step, stream);
    } else if (stage.kind == StageKind::pair_terms) {
      add_pair_terms(step, stream);
    } else if (!stage.is_exchange()) {
      const Timed timed(*this, stage.name(), stream, stage.block + 1);
      networks_.run(stage, storage_.plan(),
                    {storage_.graph().view(), storage_.senders().view(), {}}, storage_.workspace(),
                    step.weights, stream);
    }
  }

  template <class U>
  static Rows as_rows(const MatrixView<U>& matrix) {
    return {matrix.data, matrix.stride, kScalarOf<U>, Device::cuda};
  }

  void exchange(const Stage& stage, Halo& halo) {
    const bool is_of_layer = stage.kind != StageKind::send_charges;
    const Timed timed(*this, "halo", stream_, is_of_layer ? stage.block + 1 : 0);
    if (stage.kind == StageKind::send_features) {
      halo.forward(as_rows(networks_.inputs(stage.block)));
    } else if (stage.kind == StageKind::return_gradients) {
      halo.reverse(as_rows(networks_.grad_inputs(stage.block)));
    } else {
      halo.forward(as_rows(storage_.charges()));
    }
  }

  void predict_charges(const Step& step, cudaStream_t stream) {
    cuda::zero(storage_.charges().data, list().rows * parameters_.charge_heads.size(), stream);
    for (std::size_t k = 0; k < parameters_.charge_heads.size(); ++k) {
      if (step.weights[parameters_.charge_heads[k].member] == 0) continue;
      HeadKernels<T>::add(networks_.head(charge_head(k)), HeadQuantity::value, step.atoms,
                          storage_.charges().from(0, static_cast<int>(k)), {}, stream);
    }
  }

  void add_pair_terms(const Step& step, cudaStream_t stream) {
    const Timed timed(*this, "pair terms", stream);
    const auto job = [&](double weight, int first_member, int members) {
      return PairJob<T>{storage_.graph().view(),
                        step.atoms,
                        step.request.tallies,
                        {step.totals, weight, first_member, members}};
    };
    for (const Coulomb& term : parameters_.coulombs) {
      if (step.weights[term.member] == 0) continue;
      PairKernels<T>::add_coulomb(job(step.weights[term.member], term.member, 1), make_kernel(term),
                                  storage_.charges().from(0, term.charges),
                                  networks_.grad_head(charge_head(term.charges)), stream);
    }
    for (std::size_t k = 0; k < parameters_.repulsions.size(); ++k) {
      const Repulsion& term = parameters_.repulsions[k];
      if (step.weights[term.member] == 0) continue;
      PairKernels<T>::add_repulsion(job(step.weights[term.member], term.member, 1),
                                    make_kernel(term), repulsion_tables_[k][0].data(),
                                    repulsion_tables_[k][1].data(),
                                    static_cast<int>(parameters_.elements.size()), stream);
    }
    if (parameters_.zbl) {
      PairKernels<T>::add_zbl(job(1, 0, parameters_.members), *parameters_.zbl, numbers_.data(),
                              stream);
    }
  }

  void finish(const Step& step, cudaStream_t stream) {
    const Timed timed(*this, "forces", stream);
    const Request& request = step.request;
    // All members that are evaluated have the same weight.
    const double weight = step.weights[std::max(request.member, 0)];
    storage_.graph().tally(weight, request.tallies, step.totals, stream);

    const bool wants_energy = request.totals || request.tallies.energy != nullptr;
    for (std::size_t k = 0; wants_energy && k < parameters_.energy_heads.size(); ++k) {
      const int member = parameters_.energy_heads[k].member;
      if (step.weights[member] == 0) continue;
      HeadKernels<T>::add(networks_.head(static_cast<int>(k)), HeadQuantity::value, step.atoms,
                          {request.tallies.energy, 1}, {step.totals, weight, member, 1}, stream);
    }
    for (const OutputRequest& output : request.outputs) {
      if (output.name == "hierarchicality") {
        write_mean(parameters_.energy_heads, 0, HeadQuantity::hierarchicality, output, step,
                   stream);
      } else if (output.name == "charge" && !parameters_.charge_heads.empty()) {
        write_mean(parameters_.charge_heads, charge_head(0), HeadQuantity::value, output, step,
                   stream);
      } else {
        throw Error("the model has no per-atom output " + output.name);
      }
    }
  }

  /// Over the heads of the members evaluated.
  template <class Heads>
  void write_mean(const Heads& heads, int first_head, HeadQuantity quantity,
                  const OutputRequest& output, const Step& step, cudaStream_t stream) {
    std::vector<int> used;
    for (std::size_t k = 0; k < heads.size(); ++k) {
      if (step.weights[heads[k].member] != 0) used.push_back(first_head + static_cast<int>(k));
    }
    const MatrixView<double> means{output.values, 1};
    cuda::zero(means.data, list().owned, stream);
    for (const int head : used) {
      HeadKernels<T>::add(networks_.head(head), quantity, step.atoms, means,
                          {{}, 1.0 / static_cast<double>(used.size())}, stream);
    }
  }

  const Parameters& parameters_;
  Settings settings_;
  cudaStream_t stream_;
  std::vector<Stage> schedule_;
  Networks<T> networks_;
  Storage<T> storage_;
  cuda::DeviceTotals totals_;
  std::vector<std::array<cuda::DeviceBuffer<double>, 2>> repulsion_tables_;
  cuda::DeviceBuffer<int> numbers_;
  cuda::Stream recorder_;
  std::vector<cuda::Replay> replays_;  ///< by first stage, without and with totals
  std::uintptr_t lists_ = 0;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Evaluator> make_cuda_evaluator(const Parameters& parameters,
                                               const Settings& settings) {
  if (settings.precision == Precision::mixed) {
    return std::make_unique<gpu::CudaEvaluator<float>>(parameters, settings);
  }
  return std::make_unique<gpu::CudaEvaluator<double>>(parameters, settings);
}

}  // namespace halo::hipnn
