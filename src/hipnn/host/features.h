// The output of every block of every network, its gradient, and the heads that read them.
#pragma once

#include <cstddef>
#include <vector>

#include "core/buffer.h"
#include "core/graph.h"
#include "core/halo.h"
#include "core/matrix_view.h"
#include "core/parallel.h"
#include "hipnn/extent.h"
#include "hipnn/formulas/hierarchicality.h"
#include "hipnn/parameters.h"

namespace halo::hipnn {

template <class T>
class Features {
 public:
  explicit Features(const Parameters& parameters) : levels_(deepest_network(parameters)) {
    for (std::size_t block = 0; block < levels_.size(); ++block) {
      levels_[block].columns = feature_columns(parameters, static_cast<int>(block));
    }
  }

  std::size_t bytes_for(const Graph& graph) const {
    std::size_t scalars = 0;
    for (const Level& level : levels_) scalars += 2 * size_of(level, graph);
    return scalars * sizeof(T);
  }

  std::size_t memory_bytes() const {
    std::size_t bytes = 0;
    for (const Level& level : levels_) bytes += level.value.bytes() + level.gradient.bytes();
    return bytes;
  }

  void clear(const Graph& graph, int threads) {
    for (Level& level : levels_) {
      level.value.zeroed(size_of(level, graph), threads);
      level.gradient.zeroed(size_of(level, graph), threads);
    }
  }

  MatrixView<T> value(int network, int block) {
    Level& level = levels_[block];
    return {level.value.data() + level.columns[network], level.columns.back()};
  }

  MatrixView<T> gradient(int network, int block) {
    Level& level = levels_[block];
    return {level.gradient.data() + level.columns[network], level.columns.back()};
  }

  /// All networks side by side, from the view of the first.
  static Rows as_rows(MatrixView<T> first) {
    return {first.data, static_cast<int>(first.stride), kScalarOf<T>, Device::cpu};
  }

  /// A block's term of a head's value.
  double term(const Head& head, int block, int atom) {
    const T* z = value(head.network, block)[atom];
    const std::vector<double>& weight = head.weight[block];
    double sum = head.bias[block];
    for (std::size_t a = 0; a < weight.size(); ++a) sum += weight[a] * z[a];
    return sum;
  }

  double total(const Head& head, int atom, int element) {
    double sum = head.offset[element];
    for (int block = 0; block < static_cast<int>(head.bias.size()); ++block) {
      sum += term(head, block, atom);
    }
    return sum;
  }

  /// The sum over successive terms of e_n^2 / (e_n^2 + e_(n-1)^2).
  double hierarchicality(const EnergyHead& energy, int atom, int element) {
    double sum = 0;
    double previous = energy.head.offset[element];
    for (int block = 0; block < static_cast<int>(energy.head.bias.size()); ++block) {
      const double next = term(energy.head, block, atom);
      if (block > 0 || energy.offset_is_a_term) sum += hierarchy_share(next, previous);
      previous = next;
    }
    return sum;
  }

  /// Adds what a head gives to the gradient of a block's output, from dE/d(the head's value).
  void seed(const Head& head, int block, int atom, double grad_value) {
    T* grad_z = gradient(head.network, block)[atom];
    const std::vector<double>& weight = head.weight[block];
    for (std::size_t a = 0; a < weight.size(); ++a)
      grad_z[a] += static_cast<T>(grad_value * weight[a]);
  }

 private:
  struct Level {
    std::vector<int> columns;
    Buffer<T> value, gradient;
  };

  /// The deepest level is never sent, so it has no ghosts.
  std::size_t size_of(const Level& level, const Graph& graph) const {
    const std::size_t rows = &level == &levels_.back() ? graph.owned() : graph.rows();
    return rows * level.columns.back();
  }

  std::vector<Level> levels_;
};

}  // namespace halo::hipnn
