// The host's memory, edges, heads and pair terms, around the reference or the CPU block kernels.
#include "models/hipnn/backend.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/edges/edge_forces.h"
#include "core/memory/host_memory.h"
#include "models/hipnn/features.h"
#include "models/hipnn/host/block_kernels.h"
#include "models/hipnn/host/sorted_list.h"

namespace halo::hipnn {
namespace {

void add_energy(Totals& totals, const Share& share, double value) {
  // What is no energy counts zero times, which still shows the driver a value that is not finite.
  totals.energy += (share.members.size() > 0 ? share.weight : 0) * value;
  for (int k = share.members.begin; k < share.members.end; ++k) totals.member_energies[k] += value;
}

constexpr auto add_to = [](double* to, double value) { *to += value; };

void add_moment(const MomentViews<double>& moments, int atom, int head,
                const Vec3<double>& moment) {
  if (!moments.are_wanted()) return;
  moments.along[0][atom][head] += moment.x;
  moments.along[1][atom][head] += moment.y;
  moments.along[2][atom][head] += moment.z;
}

template <class T>
class HostBackend final : public Backend {
 public:
  HostBackend(const Parameters& parameters, const Settings& settings)
      : parameters_(parameters),
        network_cutoff_(network_cutoff(parameters)),
        heads_(all_heads(parameters)),
        threads_(std::max(1, settings.threads)),
        budget_(settings),
        kernels_(settings.kernels == Kernels::reference
                     ? make_reference_kernels<T>(parameters)
                     : make_cpu_kernels<T>(parameters, threads_)),
        features_(parameters, deepest_network(parameters), 1) {}

  const Memory& memory() const override { return kHostMemory; }
  std::size_t memory_bytes() const override {
    return sorted_.memory_bytes() + graph_.memory_bytes() + edge_forces_.memory_bytes() +
           kernels_->memory_bytes() + arrays_.bytes() + moments_.bytes() + moment_forces_.bytes();
  }

  void set_list(const NeighborList& list) override {
    list_ = list;
    list_is_new_ = true;
  }

  void submit(const Step& /*step*/, const std::vector<Stage>& /*schedule*/, Range /*stages*/,
              const std::function<void()>& work) override {
    work();
  }

  void find_edges(const Step& step) override {
    if (list_is_new_) sorted_.sort(list_, step.atoms, network_cutoff_, threads_);
    std::size_t array_bytes = 0;
    std::size_t spare = 0;
    graph_.build(sorted_.list(), step.atoms, network_cutoff_, [&] {
      array_bytes = take_arrays(Arena());
      std::size_t least = sorted_.memory_bytes() + graph_.least_bytes() + array_bytes +
                          sizeof(PaddedVec3) * threads_ * graph_.rows() +
                          kernels_->least_bytes(graph_, step.pass);
      least += step.pass == Pass::plain
                   ? moments_.bytes() + moment_forces_.bytes()
                   : Moments::bytes_for(gradients()) + sizeof(Vec3<double>) * list_.atoms;
      spare = budget_.spare_after(least, graph_.owned());
    });
    take_arrays(Arena(arrays_.zeroed(array_bytes, threads_)));
    if (step.pass == Pass::with_moments) moments_.reset(gradients());
    kernels_->prepare(graph_, list_, step.atoms, list_is_new_, spare);
    list_is_new_ = false;
    totals_ = {0, {}, graph_.closest_distance(), std::vector<double>(parameters_.members)};
  }

  void run_blocks(const Step& step, const Stage& stage, Part part) override {
    BlockTask<T> task;
    task.block = stage.block;
    task.part = part;
    task.forward = stage.goes_forward();
    task.backward = stage.goes_backward();
    task.pass = step.pass;
    if (part == Part::interior) task.halo = step.halo;
    task.grad_separation = grad_separation_.data;
    for (const Network& network : parameters_.networks) {
      if (task.block < static_cast<int>(network.blocks.size()) && step.uses_network[task.network]) {
        if (task.block > 0) {
          task.input = features_.value(task.network, task.block - 1);
          task.grad_input = features_.gradient(task.network, task.block - 1);
          task.moments = moments_.of(task.grad_input, step.pass);
        }
        task.output = features_.value(task.network, task.block);
        task.grad_output = features_.gradient(task.network, task.block);
        if (task.backward) add_head_gradients(step, task.network, task.block, part);
        kernels_->run(graph_, task);
      }
      ++task.network;
    }
  }

  void add_head(const Step& /*step*/, int index, HeadQuantity quantity, MatrixView<double> per_atom,
                const Share& share) override {
    const Head& head = *heads_[index].head;
    sum_over_atoms(nullptr, graph_.owned(), [&](int atom, Totals& totals) {
      const auto term_of = [&](int block) {
        const std::vector<double>& weight = head.weight[block];
        return std::inner_product(weight.begin(), weight.end(),
                                  features_.value(head.network, block)[atom], head.bias[block]);
      };
      const double result = head_quantity(quantity, head.offset[graph_.element()[atom]],
                                          heads_[index].offset_is_a_term,
                                          static_cast<int>(head.bias.size()), term_of);
      add_energy(totals, share, result);
      if (per_atom.data != nullptr) *per_atom[atom] += share.weight * result;
    });
  }

  /// The terms share one pass over the list and one tally, which together cost more than a term.
  void add_pair_terms(const Step& step, const std::vector<SharedPairTerm>& terms) override {
    const double cutoff = pair_term_cutoff(parameters_);
    const MomentViews<double> moments = moments_.of(grad_charges_, step.pass);
    const NeighborList& list = sorted_.list();
    sum_over_atoms(list_.centre, list_.centres, [&](int centre, Totals& totals) {
      int left = most_pairs(centre, cutoff);
      if (left == 0) return;
      PairSums sums;
      for (int slot = 0; slot < list.count[centre] && left > 0; ++slot) {
        Pair pair;
        if (!pair.find(list, step.atoms, centre, list.neighbor(centre, slot), cutoff)) continue;
        --left;
        const auto value_of = [&](const auto& term) {
          return pair.r < term.cutoff ? term(pair) : PairValue{};
        };
        PairValue all{};
        for (const auto& [term, share] : terms) {
          const PairValue value = std::visit(value_of, term);
          all.own.value += share.weight * value.own.value;
          all.own.slope += share.weight * value.own.slope;
          all.other_slope += share.weight * value.other_slope;
          add_energy(totals, share, value.own.value);
          if (auto* coulomb = std::get_if<CoulombTerm>(&term)) {
            grad_charges_[centre][coulomb->head] += value.potential;
            add_moment(moments, centre, coulomb->head, potential_moment(pair, value));
          }
        }
        sums.add(pair, all);
      }
      sums.tally(step.request.tallies, centre, totals.virial.data(), 1, add_to);
    });
  }

  void add_sums(const Step& step, const FarSums& sums, int charge_head,
                const Share& share) override {
    const MomentViews<double> moments = moments_.of(grad_charges_, step.pass);
    sum_over_atoms(nullptr, graph_.owned(), [&](int atom, Totals& totals) {
      const PairSums far = sums[atom];
      add_energy(totals, share, far.energy);
      grad_charges_[atom][charge_head] += far.potential;
      add_moment(moments, atom, charge_head, far.moment);
      far.tally(step.request.tallies, atom, totals.virial.data(), share.weight, add_to);
    });
  }

  void add_forces(const Step& step, Part part) override {
    const auto virial = edge_forces_.add(graph_, list_, grad_separation_.data, step.request, part);
    for (int c = 0; c < 6; ++c) totals_.virial[c] += virial[c];
  }

  void end_forces(const Step& /*step*/) override {}

  void start_moment(const Step& step) override {
    moments_.replace_gradients(step.direction, [](const auto projection, std::size_t count) {
      for (std::size_t k = 0; k < count; ++k) projection(k);
    });
    std::fill_n(grad_separation_.data, 3 * graph_.edges(), T{});
  }

  void end_moment(const Step& step) override {
    Request request;
    request.tallies.force = moment_forces_.zeroed(std::size_t{3} * list_.atoms);
    totals_.virial[0] += edge_forces_.add(graph_, list_, grad_separation_.data, request)[0];
    for (int row = 0; row < list_.rows; ++row) {
      const std::ptrdiff_t atom = list_.atom_in(row);
      for (int k = 0; k < 9; ++k) {
        step.request.tallies.centroid_virial[9 * atom + centroid_index(k / 3, k % 3)] -=
            step.direction[k / 3] * request.tallies.force[3 * atom + k % 3];
      }
    }
  }

  Totals totals(const Step& /*step*/) override { return totals_; }

  Neighborhood edges_within(double /*cutoff*/) const override {
    Neighborhood edges;
    edges.first = graph_.first();
    edges.row = graph_.neighbor();
    edges.separation = graph_.separation();
    edges.row_stride = sizeof(int);
    edges.separation_stride = sizeof(Vec3<T>);
    edges.scalar = kScalarOf<T>;
    return edges;
  }
  Rows features(int block) const override {
    return as_rows(features_.value(0, block), Device::cpu);
  }
  Rows grad_features(int block) const override {
    return as_rows(features_.gradient(0, block), Device::cpu);
  }
  Rows forces(const Step& step) const override {
    return rows_by_atom(step.request.tallies.force, 3, Device::cpu);
  }
  MatrixView<double> charges() const override { return features_.charges(); }

 private:
  std::size_t take_arrays(Arena arena) {
    features_.take(arena, list_);
    grad_charges_ = arena.take<double>(list_.owned, charges().stride);
    grad_separation_ = arena.take<T>(graph_.edges(), 3);
    return arena.bytes();
  }

  /// No fewer than a centre's pairs within `cutoff`. A repulsion reaches few of them, or none.
  int most_pairs(int centre, double cutoff) const {
    constexpr double kRounding = 1 + 1e-5;
    if (kRounding * cutoff >= network_cutoff_) return list_.count[centre];
    if (kRounding * cutoff < graph_.closest_distance()) return 0;
    const auto squared = static_cast<T>(kRounding * cutoff * cutoff);
    return static_cast<int>(
        std::count_if(graph_.separation() + graph_.first()[centre],
                      graph_.separation() + graph_.first()[centre + 1],
                      [squared](const Vec3<T>& d) { return dot(d, d) < squared; }));
  }

  std::vector<Moments::Gradient> gradients() const {
    std::vector<Moments::Gradient> all = features_.gradients();
    all.emplace_back(grad_charges_, list_.owned);
    return all;
  }

  /// Calls `work(atom, a thread's totals)` for those of `atoms`, or of the first `count`, that the
  /// model sees.
  template <class Work>
  void sum_over_atoms(const int* atoms, int count, const Work& work) {
    std::vector<Totals> parts(threads_);
    for_each_part({0, count}, threads_, [&](int part, Range range) {
      Totals totals{0, {}, 0, std::vector<double>(parameters_.members)};
      for (int k = range.begin; k < range.end; ++k) {
        const int atom = atoms == nullptr ? k : atoms[k];
        if (graph_.element()[atom] >= 0) work(atom, totals);
      }
      parts[part] = totals;
    });
    for (const Totals& part : parts) {
      totals_.energy += part.energy;
      for (int c = 0; c < 6; ++c) totals_.virial[c] += part.virial[c];
      for (int k = 0; k < parameters_.members; ++k) {
        totals_.member_energies[k] += part.member_energies[k];
      }
    }
  }

  /// grad_z += dE/d(the head's value) times the head's weights, for each head of the network.
  void add_head_gradients(const Step& step, int network, int block, Part part) {
    for (const HeadRole& role : heads_) {
      const bool is_summed =
          step.starts_from(role.is_energy() ? Quantity::energy : Quantity::charge);
      if (role.head->network != network || (role.is_energy() && !is_summed)) continue;
      const std::vector<double>& weight = role.head->weight[block];
      const PartAtoms atoms(list_, part);
      sum_over_atoms(atoms.data(), atoms.size(), [&](int atom, Totals& /*totals*/) {
        const double factor = step.weight * (is_summed ? 1 : grad_charges_[atom][role.charge]);
        T* grad_z = features_.gradient(network, block)[atom];
        for (std::size_t a = 0; a < weight.size(); ++a) grad_z[a] += T(factor * weight[a]);
      });
    }
  }

  const Parameters& parameters_;
  double network_cutoff_;
  std::vector<HeadRole> heads_;
  int threads_;
  HostBudget budget_;
  std::unique_ptr<BlockKernels<T>> kernels_;

  NeighborList list_;
  bool list_is_new_ = true;
  SortedList sorted_;
  SpatialGraph<T> graph_{threads_, inner_cutoff(parameters_)};
  EdgeForces edge_forces_{threads_};
  Totals totals_;
  Buffer<char> arrays_;  ///< holds the following
  Features<T> features_;
  MatrixView<double> grad_charges_;  ///< [owned][charge heads], without the member's weight
  MatrixView<T> grad_separation_;    ///< [edges][3]
  Moments moments_{kHostMemory};
  Buffer<double> moment_forces_;
};

}  // namespace

std::unique_ptr<Backend> make_host_backend(const Parameters& parameters, const Settings& settings) {
  if (settings.precision != Precision::float64) {
    return std::make_unique<HostBackend<float>>(parameters, settings);
  }
  return std::make_unique<HostBackend<double>>(parameters, settings);
}

}  // namespace halo::hipnn
