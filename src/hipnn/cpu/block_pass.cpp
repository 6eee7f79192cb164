#include "hipnn/cpu/block_pass.h"

#include <algorithm>

#include "hipnn/cpu/lookahead.h"
#include "hipnn/cpu/tile.h"

namespace halo::hipnn::cpu {
namespace {

/// Scalars for each atom of a tile, in the one array that holds in turn the environment, the
/// messages of a batch, and the gradients of J, of the environment and of Q.
template <class T>
std::size_t sums_size(const PackedBlock<T>& block) {
  static_assert(kBatch <= kTile);
  const Panels<T>& v = block.weights.forward;
  const int sums = block.order == Order::weights_first ? v.columns : block.components * v.depth;
  return std::max(sums, block.invariants * block.layer.width);
}

template <class T>
void copy_padded(const T* from, int width, T* to, std::ptrdiff_t padded_width) {
  std::fill(std::copy_n(from, width, to), to + padded_width, T{});
}

template <class T>
void add_row(const T* from, int width, T* to) {
  for (int k = 0; k < width; ++k) to[k] += from[k];
}

template <class T>
class BlockPass {
 public:
  BlockPass(const PackedBlock<T>& block, const BlockTask<T>& task, const Graph& graph,
            Chunks& chunks, const Workspace<T>& workspace, int threads)
      : block_(block),
        routines_(block.routines),
        layer_(block.layer),
        task_(task),
        graph_(graph),
        chunks_(chunks),
        centres_(chunks.centres()),
        workspace_(workspace),
        threads_(threads),
        lookahead_{block, task, graph, chunks, workspace.tape},
        weights_(block.weights) {
    // No pair is close enough for the last sensitivities, so their weights are left out.
    const int in_use = block.sensitivities_beyond(graph.closest_distance());
    if (block.order == Order::environment_first) {
      weights_.forward.depth = weights_.backward.columns = in_use * layer_.inputs;
    } else if (block.order == Order::weights_first) {
      weights_.forward.columns = weights_.backward.depth = in_use * layer_.width;
    }
  }

  void run() {
    const Range all{0, static_cast<int>(centres_.size())};
    if (block_.order == Order::one_hot) {
      run_centres(all, all);
    } else if (block_.order == Order::environment_first) {
      pad_input();
      run_centres(all, all);
      if (task_.backward) collect_input_gradients();
    } else {
      for (const Range chunk : chunks_.chunks()) {
        chunks_.find_senders(graph_, chunk);
        for (const Waves::Wave& wave : chunks_.waves().all()) run_wave(wave, chunk);
      }
    }
  }

 private:
  template <class Work>
  void for_each_tile(Range places, const Work& work) const {
    for_each_part(places, threads_, [&](int part, Range range) {
      for (int begin = range.begin; begin < range.end; begin += kTile) {
        work(part, Range{begin, std::min(begin + kTile, range.end)});
      }
    });
  }

  // A thread's memory is its sums, then its tile, then its tape.
  T* sums_of(int part) const { return workspace_.of_thread[part]; }
  T* tile_of(int part) const { return sums_of(part) + kTile * sums_size(block_); }

  Tape<T> tape_of(int part, Range tile, Range chunk) const {
    if (workspace_.tape != nullptr) {
      return Tape<T>::over(workspace_.tape, block_, centres_.size(), tile.begin);
    }
    Tape<T> tape = Tape<T>::over(tile_of(part) + kTile * Tile<T>::size(block_), block_, kTile, 0);
    if (block_.order == Order::weights_first) {
      // The senders read `grad_out` once all centres of the chunk are done.
      tape.arrays.out = workspace_.of_centres + (tile.begin - chunk.begin) * out_size();
    }
    return tape;
  }

  std::ptrdiff_t out_size() const { return block_.components * layer_.width; }
  MatrixView<T> q() const { return {workspace_.of_senders, weights_.forward.columns}; }
  MatrixView<T> padded_input() const { return {workspace_.of_rows, layer_.inputs}; }
  /// Neighbours are shared between threads, so each thread adds to a copy of its own.
  MatrixView<T> padded_gradient(int part) const {
    return padded_input().from(std::ptrdiff_t{graph_.rows()} * (part + 1));
  }

  CentreEdges<T> start_centre(int place) const {
    lookahead_.beyond_centre(place);
    const std::int64_t first = chunks_.first_edge()[place];
    return {static_cast<int>(graph_.first()[centres_[place] + 1] - first),
            graph_.neighbor() + first, graph_.separation() + first,
            task_.grad_separation + 3 * first};
  }

  /// A backward pass alone needs Q only for the senders, so it makes it at the last moment.
  void run_wave(const Waves::Wave& wave, Range chunk) const {
    const Waves& waves = chunks_.waves();
    if (task_.forward) {
      for_each_tile(wave.entering, [&](int part, Range tile) {
        apply_weights(part, waves.entering() + tile.begin, tile.size());
      });
    }
    run_centres(wave.centres, chunk);
    if (!task_.backward) return;
    for_each_tile(wave.leaving, [&](int part, Range tile) {
      if (!task_.forward) apply_weights(part, waves.leaving() + tile.begin, tile.size());
      return_messages(part, waves.leaving() + tile.begin, tile.size(), chunk);
    });
  }

  void run_centres(Range centres, Range chunk) const {
    for_each_tile(centres, [&](int part, Range places) {
      const Tape<T> tape = tape_of(part, places, chunk);
      Tile<T> tile(block_, tile_of(part), places.size());
      if (task_.forward) forward(part, places, tile, tape);
      if (task_.backward) backward(part, places, tile, tape);
    });
  }

  void forward(int part, Range places, Tile<T>& tile, const Tape<T>& tape) const {
    if (block_.order == Order::weights_first) {
      for (int k = 0; k < places.size(); ++k) {
        routines_.sum_messages(layer_, start_centre(places.begin + k), q(),
                               chunks_.waves().slot_of_row(), sums_of(part),
                               tape.arrays.out + k * out_size());
      }
    } else {
      sum_environments(part, places, tape.arrays.out);
    }

    const int* centre = centres_.data() + places.begin;
    const MatrixView<T> input = tile.rows(block_.inputs);
    for (int k = 0; k < places.size(); ++k) {
      if (block_.order == Order::one_hot) {
        std::fill_n(input[k], input.stride, T{});
        input[k][graph_.element()[centre[k]]] = 1;
      } else {
        copy_padded(task_.input[centre[k]], block_.inputs, input[k], input.stride);
      }
    }
    tile.forward(tape);
    for (int k = 0; k < places.size(); ++k) {
      std::copy_n(tile.rows(block_.outputs)[k], block_.outputs, task_.output[centre[k]]);
    }
  }

  void backward(int part, Range places, Tile<T>& tile, const Tape<T>& tape) const {
    const int* centre = centres_.data() + places.begin;
    const MatrixView<T> grad_output = tile.rows(block_.outputs);
    for (int k = 0; k < places.size(); ++k) {
      copy_padded(task_.grad_output[centre[k]], block_.outputs, grad_output[k], grad_output.stride);
    }
    tile.backward(tape, sums_of(part));
    for (int k = 0; k < places.size() && block_.order != Order::one_hot; ++k) {
      add_row(tile.rows(block_.inputs)[k], block_.inputs, task_.grad_input[centre[k]]);
    }
    if (block_.order != Order::weights_first)
      sum_environments_backward(part, places, tape.arrays.out);
  }

  /// out = V environment
  void sum_environments(int part, Range places, T* out) const {
    const int depth = weights_.forward.depth;
    const MatrixView<T> environment{sums_of(part), block_.components * depth};
    for (int k = 0; k < places.size(); ++k) {
      const CentreEdges<T> edges = start_centre(places.begin + k);
      std::fill_n(environment[k], environment.stride, T{});
      if (block_.order == Order::one_hot) {
        routines_.sum_elements(layer_, edges, graph_.element(), environment[k]);
      } else {
        routines_.sum_features(layer_, edges, padded_input().data, environment[k]);
      }
    }
    multiply(places.size() * block_.components, {environment.data, depth}, weights_.forward, out);
  }

  void sum_environments_backward(int part, Range places, const T* grad_out) const {
    const MatrixView<T> grad_environment{sums_of(part), block_.components * weights_.forward.depth};
    multiply(places.size() * block_.components, {grad_out, layer_.width}, weights_.backward,
             grad_environment.data);
    for (int k = 0; k < places.size(); ++k) {
      const CentreEdges<T> edges = start_centre(places.begin + k);
      if (block_.order == Order::one_hot) {
        routines_.sum_elements_backward(layer_, edges, graph_.element(), grad_environment[k]);
      } else {
        routines_.sum_features_backward(layer_, edges, padded_input().data, grad_environment[k],
                                        padded_gradient(part).data);
      }
    }
  }

  void pad_input() const {
    for_each_part({0, graph_.rows()}, threads_, [&](int part, Range rows) {
      for (int row = rows.begin; row < rows.end; ++row) {
        copy_padded(task_.input[row], block_.inputs, padded_input()[row], layer_.inputs);
      }
      if (task_.backward)
        std::fill(padded_gradient(part).data, padded_gradient(part + 1).data, T{});
    });
  }

  void collect_input_gradients() const {
    for_each_part({0, graph_.rows()}, threads_, [&](int /*part*/, Range rows) {
      for (int row = rows.begin; row < rows.end; ++row) {
        for (int part = 0; part < threads_; ++part) {
          add_row(padded_gradient(part)[row], block_.inputs, task_.grad_input[row]);
        }
      }
    });
  }

  /// Q = V z
  void apply_weights(int part, const int* row, int senders) const {
    const MatrixView<T> z{tile_of(part), layer_.inputs};
    int slots[kTile];
    for (int k = 0; k < senders; ++k) {
      std::copy_n(task_.input[row[k]], block_.inputs, z[k]);
      slots[k] = chunks_.waves().slot_of_row()[row[k]];
    }
    routines_.multiply({senders, z, weights_.forward, nullptr, {}, q(), slots});
  }

  /// The edge gradients of these senders, and grad_input += grad_q V.
  void return_messages(int part, const int* row, int senders, Range chunk) const {
    const int* slot = chunks_.waves().slot_of_row();
    const EdgesByNeighbor& groups = chunks_.by_sender();
    const T* grad_out = tape_of(part, chunk, chunk).arrays.out;
    const MatrixView<T> grad_q{sums_of(part), q().stride};
    for (int k = 0; k < senders; ++k) {
      lookahead_.beyond_sender(row + k, senders - k - 1, chunk, q());
      const std::int64_t* first = groups.first() + row[k];
      const SenderEdges<T> edges{static_cast<int>(first[1] - first[0]), groups.entries() + first[0],
                                 chunks_.first_edge() + chunk.begin, graph_.separation(),
                                 task_.grad_separation};
      std::fill_n(grad_q[k], grad_q.stride, T{});
      routines_.sum_messages_backward(layer_, edges, q()[slot[row[k]]], grad_out, grad_q[k]);
    }
    const MatrixView<T> grad_z{tile_of(part), layer_.inputs};
    multiply(senders, grad_q, weights_.backward, grad_z.data);
    for (int k = 0; k < senders; ++k) add_row(grad_z[k], block_.inputs, task_.grad_input[row[k]]);
  }

  void multiply(int rows, MatrixView<const T> a, const Panels<T>& b, T* c) const {
    routines_.multiply({rows, a, b, nullptr, {}, {c, b.columns}});
  }

  const PackedBlock<T>& block_;
  const Routines<T>& routines_;
  const Layer<T>& layer_;
  const BlockTask<T>& task_;
  const Graph& graph_;
  Chunks& chunks_;
  const std::vector<int>& centres_;
  const Workspace<T>& workspace_;
  int threads_;
  Lookahead<T> lookahead_;
  PackedLinear<T> weights_;
};

}  // namespace

template <class T>
Needs needs_of(const PackedBlock<T>& block, bool keeps_tape, int threads) {
  Needs needs;
  needs.per_thread =
      kTile * (sums_size(block) + Tile<T>::size(block) + (keeps_tape ? 0 : Tape<T>::size(block)));
  if (block.order == Order::environment_first) {
    needs.per_row = static_cast<std::size_t>(1 + threads) * block.layer.inputs;
  } else if (block.order == Order::weights_first) {
    needs.per_sender = block.weights.forward.columns;
    needs.per_centre = keeps_tape ? 0 : block.components * block.layer.width;
  }
  return needs;
}

template <class T>
void run_block(const PackedBlock<T>& block, const BlockTask<T>& task, const Graph& graph,
               Chunks& chunks, const Workspace<T>& workspace, int threads) {
  BlockPass<T>(block, task, graph, chunks, workspace, threads).run();
}

template Needs needs_of(const PackedBlock<float>&, bool, int);
template Needs needs_of(const PackedBlock<double>&, bool, int);
template void run_block(const PackedBlock<float>&, const BlockTask<float>&, const Graph&, Chunks&,
                        const Workspace<float>&, int);
template void run_block(const PackedBlock<double>&, const BlockTask<double>&, const Graph&, Chunks&,
                        const Workspace<double>&, int);

}  // namespace halo::hipnn::cpu
