// The model-level work of an evaluation on the host: graph, schedule, heads and tallies.
#include "hipnn/host/evaluator.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/edge_forces.h"
#include "core/error.h"
#include "core/host_memory.h"
#include "core/trace.h"
#include "hipnn/host/block_kernels.h"
#include "hipnn/host/features.h"
#include "hipnn/host/pair_sums.h"
#include "hipnn/schedule.h"

namespace halo::hipnn {
namespace {

template <class T>
class HostEvaluator final : public Evaluator {
 public:
  HostEvaluator(const Parameters& parameters, const Settings& settings)
      : parameters_(parameters),
        threads_(std::max(1, settings.threads)),
        trace_(settings.trace),
        budget_(settings),
        schedule_(make_schedule(parameters)),
        kernels_(settings.kernels == Kernels::reference
                     ? make_reference_kernels<T>(parameters)
                     : make_cpu_kernels<T>(parameters, threads_)),
        graph_(threads_),
        edge_forces_(threads_),
        features_(parameters),
        charge_count_(static_cast<int>(parameters.charge_heads.size())) {}

  void set_list(const NeighborList& list) override {
    list_ = list;
    list_is_new_ = true;
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    weights_ = member_weights(parameters_, request);
    Totals totals;
    totals.member_energies.resize(parameters_.members);

    begin(atoms);
    for (const Stage& stage : schedule_) {
      if (stage.is_exchange()) {
        exchange(stage, halo);
      } else if (stage.kind == StageKind::pair_terms) {
        const TraceScope scope(trace_, "pair terms");
        const Charges charges{{charges_.data(), charge_count_},
                              {grad_charges_.data(), charge_count_}};
        add_pair_terms(parameters_, weights_, list_, atoms, charges, threads_, request.tallies,
                       totals);
      } else {
        run_blocks(stage);
      }
    }
    finish(request, totals);
    return totals;
  }

  std::size_t memory_bytes() const override {
    return graph_.memory_bytes() + edge_forces_.memory_bytes() + features_.memory_bytes() +
           kernels_->memory_bytes() + grad_separation_.bytes() + charges_.bytes() +
           grad_charges_.bytes();
  }

 private:
  /// Calls `work(part, atom, element)` for the owned atoms that the model sees.
  template <class Work>
  void for_each_atom(const Work& work) const {
    for_each_part({0, graph_.owned()}, threads_, [&](int part, Range range) {
      for (int atom = range.begin; atom < range.end; ++atom) {
        if (graph_.element()[atom] >= 0) work(part, atom, graph_.element()[atom]);
      }
    });
  }

  void begin(const Atoms& atoms) {
    const TraceScope scope(trace_, "graph");
    graph_.select(list_, atoms, network_cutoff(parameters_));
    const std::size_t edges = graph_.edges();
    const std::size_t rows = graph_.rows();
    const std::size_t least = graph_.selection_bytes() +
                              edges * (Graph::kBytesPerEdge + 3 * sizeof(T)) +
                              rows * (3 * threads_ + 2 * charge_count_) * sizeof(double) +
                              features_.bytes_for(graph_) + kernels_->least_bytes(graph_);
    const std::size_t spare = budget_.spare_after(least, graph_.owned());

    graph_.fill(list_, atoms);
    features_.clear(graph_, threads_);
    grad_separation_.zeroed(3 * edges, threads_);
    charges_.zeroed(rows * charge_count_);
    grad_charges_.zeroed(rows * charge_count_);
    kernels_->prepare(graph_, list_, atoms, list_is_new_, spare);
    list_is_new_ = false;
  }

  void exchange(const Stage& stage, Halo& halo) {
    if (stage.kind == StageKind::send_charges) predict_charges();
    if (!halo.needed()) return;
    if (stage.kind == StageKind::send_charges) {
      const TraceScope scope(trace_, "halo");
      halo.forward({charges_.data(), charge_count_, Scalar::float64, Device::cpu});
      return;
    }
    const TraceScope scope(trace_, "halo", stage.block + 1);
    if (stage.kind == StageKind::send_features) {
      halo.forward(Features<T>::as_rows(features_.value(0, stage.block - 1)));
    } else {
      halo.reverse(Features<T>::as_rows(features_.gradient(0, stage.block - 1)));
    }
  }

  void predict_charges() {
    const MatrixView<double> charges{charges_.data(), charge_count_};
    for_each_atom([&](int /*part*/, int atom, int element) {
      for (int h = 0; h < charge_count_; ++h) {
        charges[atom][h] = features_.total(parameters_.charge_heads[h].head, atom, element);
      }
    });
  }

  bool is_in_use(int network) const {
    const auto reads_it = [&](const auto& term) {
      return term.head.network == network && weights_[term.member] != 0;
    };
    return std::any_of(parameters_.energy_heads.begin(), parameters_.energy_heads.end(),
                       reads_it) ||
           std::any_of(parameters_.charge_heads.begin(), parameters_.charge_heads.end(), reads_it);
  }

  void seed_gradients(int network, int block) {
    const MatrixView<double> grad_charges{grad_charges_.data(), charge_count_};
    for_each_atom([&](int /*part*/, int atom, int /*element*/) {
      for (const EnergyHead& energy : parameters_.energy_heads) {
        if (energy.head.network != network) continue;
        features_.seed(energy.head, block, atom, weights_[energy.member]);
      }
      for (int h = 0; h < charge_count_; ++h) {
        const Head& head = parameters_.charge_heads[h].head;
        if (head.network == network) features_.seed(head, block, atom, grad_charges[atom][h]);
      }
    });
  }

  void run_blocks(const Stage& stage) {
    BlockTask<T> task;
    task.block = stage.block;
    task.forward = stage.kind != StageKind::backward;
    task.backward = stage.kind != StageKind::forward;
    task.grad_separation = grad_separation_.data();
    const TraceScope scope(trace_, stage.name(), stage.block + 1);

    for (const Network& network : parameters_.networks) {
      if (task.block < static_cast<int>(network.blocks.size()) && is_in_use(task.network)) {
        if (task.block > 0) {
          task.input = features_.value(task.network, task.block - 1);
          task.grad_input = features_.gradient(task.network, task.block - 1);
        }
        task.output = features_.value(task.network, task.block);
        task.grad_output = features_.gradient(task.network, task.block);
        if (task.backward) seed_gradients(task.network, task.block);
        kernels_->run(graph_, task);
      }
      ++task.network;
    }
  }

  void add_head_energies(double* atom_energies, Totals& totals) {
    for (const EnergyHead& energy : parameters_.energy_heads) {
      const double weight = weights_[energy.member];
      if (weight == 0) continue;
      struct alignas(64) Sum {
        double value = 0;
      };
      std::vector<Sum> sums(threads_);
      for_each_atom([&](int part, int atom, int element) {
        const double value = features_.total(energy.head, atom, element);
        sums[part].value += value;
        if (atom_energies != nullptr) atom_energies[atom] += weight * value;
      });
      for (const Sum& sum : sums) totals.member_energies[energy.member] += sum.value;
    }
  }

  /// Writes the mean of `value(head, atom, element)` over the heads of the members evaluated.
  template <class Heads, class Value>
  void write_mean(const Heads& heads, double* means, const Value& value) {
    std::fill_n(means, graph_.owned(), 0.0);
    for_each_atom([&](int /*part*/, int atom, int element) {
      int count = 0;
      for (const auto& head : heads) {
        if (weights_[head.member] == 0) continue;
        means[atom] += value(head, atom, element);
        ++count;
      }
      means[atom] /= std::max(count, 1);
    });
  }

  void write_output(const OutputRequest& output) {
    if (output.name == "hierarchicality") {
      write_mean(parameters_.energy_heads, output.values,
                 [&](const EnergyHead& energy, int atom, int element) {
                   return features_.hierarchicality(energy, atom, element);
                 });
    } else if (output.name == "charge" && charge_count_ > 0) {
      write_mean(parameters_.charge_heads, output.values,
                 [&](const ChargeHead& charge, int atom, int element) {
                   return features_.total(charge.head, atom, element);
                 });
    } else {
      throw Error("the model has no per-atom output " + output.name);
    }
  }

  void finish(const Request& request, Totals& totals) {
    const TraceScope scope(trace_, "forces");
    const std::array<double, 6> virial =
        edge_forces_.add(graph_, list_, grad_separation_.data(), request.tallies);
    for (int k = 0; k < 6; ++k) totals.virial[k] += virial[k];
    totals.closest_distance = graph_.closest_distance();

    add_head_energies(request.tallies.energy, totals);
    for (int member = 0; member < parameters_.members; ++member) {
      if (weights_[member] != 0) totals.energy += weights_[member] * totals.member_energies[member];
    }
    if (parameters_.members == 1 || request.member != Request::kMean) {
      totals.member_energies.clear();
    }
    // Every edge's gradient is in the virial's trace.
    if (!std::isfinite(totals.energy + totals.virial[0] + totals.virial[1] + totals.virial[2])) {
      throw Error(
          "the model's energy or forces overflow; its weights or the structure are unsound");
    }
    for (const OutputRequest& output : request.outputs) write_output(output);
  }

  const Parameters& parameters_;
  int threads_;
  Trace* trace_;
  HostBudget budget_;
  std::vector<Stage> schedule_;
  std::unique_ptr<BlockKernels<T>> kernels_;

  NeighborList list_;
  bool list_is_new_ = true;
  MemberWeights weights_;
  Graph graph_;
  EdgeForces edge_forces_;
  Features<T> features_;
  Buffer<T> grad_separation_;  ///< [edges][3]
  int charge_count_;
  Buffer<double> charges_, grad_charges_;  ///< [rows][charge_count_]
};

}  // namespace

std::unique_ptr<Evaluator> make_host_evaluator(const Parameters& parameters,
                                               const Settings& settings) {
  if (settings.precision == Precision::float64) {
    return std::make_unique<HostEvaluator<double>>(parameters, settings);
  }
  return std::make_unique<HostEvaluator<float>>(parameters, settings);
}

}  // namespace halo::hipnn
