#include "models/hipnn/cpu/block_loops.h"

#include <algorithm>

#include "models/hipnn/cpu/lookahead.h"
#include "models/hipnn/cpu/tile.h"

namespace halo::hipnn::cpu {
namespace {

/// Scalars for each atom of a tile, in the one array that holds in turn the environment, the
/// messages of a batch, and the gradients of J, of the environment and of Q. A first layer has one
/// bundle's environment there, or its gradient and `grad_out`.
template <class T>
std::size_t sums_size(const PackedBlock<T>& block) {
  static_assert(kMessages <= kTile);
  int sums = block.weights.forward.columns;
  if (block.order != Order::weights_first) sums = block.components * block.weights.forward.depth;
  if (block.order == Order::one_hot) sums += block.components * block.layer.width;
  return std::max(sums, block.invariants * block.layer.width);
}

/// Of `CentreEdges::kept`, for each edge.
template <class T>
int kept_size(const PackedBlock<T>& block) {
  return block.layer.sensitivities + 2 * block.layer.width;
}

template <class T>
void copy_padded(const T* from, int width, T* to, std::ptrdiff_t padded_width) {
  std::fill(std::copy_n(from, width, to), to + padded_width, T{});
}

template <class T>
void add_row(const T* from, int width, T* to) {
  for (int k = 0; k < width; ++k) to[k] += from[k];
}

bool overlap(Range a, Range b) {
  return a.begin < b.end && b.begin < a.end;
}

template <class T>
class BlockLoops {
 public:
  BlockLoops(const PackedBlock<T>& block, const BlockTask<T>& task, const SpatialGraph<T>& graph,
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
        scatters_(block.order == Order::weights_first && task.backward &&
                  workspace.way_back == WayBack::by_centre),
        lookahead_{block, task, graph, chunks, workspace.tape},
        weights_(block.weights) {
    // No pair is close enough for the last sensitivities, so their weights are left out.
    const int in_use = block.sensitivities_beyond(graph.closest_distance());
    if (block.order == Order::weights_first) {
      weights_.forward.columns = weights_.backward.depth = in_use * layer_.width;
    } else {
      weights_.forward.depth = weights_.backward.columns = in_use * layer_.inputs;
    }
  }

  void run() {
    const Range places = chunks_.places_of(task_.part);
    if (places.size() == 0) return;
    if (block_.order == Order::one_hot) {
      run_centres(places, places);
    } else if (block_.order == Order::environment_first) {
      pad_input();
      run_centres(places, places);
      if (task_.backward) collect_input_gradients();
    } else {
      for (const Range chunk : chunks_.chunks()) {
        if (!overlap(chunk, places)) continue;
        // A chunk that spans both parts keeps its Q in the workspace from one to the other.
        chunks_.find_senders(graph_, block_.cutoff, chunk);
        for (const Waves::Wave& wave : chunks_.waves().all()) {
          if (overlap(wave.centres, places)) run_wave(wave, chunk);
        }
      }
    }
  }

 private:
  template <class Work>
  void for_each_tile(Range places, int size, const Work& work) const {
    for_each_part(places, threads_, [&](int part, Range range) {
      for (int begin = range.begin; begin < range.end; begin += size) {
        work(part, Range{begin, std::min(begin + size, range.end)});
        if (part == 0 && task_.halo != nullptr) task_.halo->progress();  // on the calling thread
      }
    });
  }

  // A thread's memory is its sums, then its tile, then its tape.
  T* sums_of(int part) const { return workspace_.of_threads + part * workspace_.thread_stride; }
  T* tile_of(int part) const { return sums_of(part) + kTile * sums_size(block_); }

  Tape<T> tape_of(int part, Range tile, Range chunk) const {
    if (workspace_.tape != nullptr) {
      return Tape<T>::over(workspace_.tape, block_, centres_.size(), tile.begin);
    }
    Tape<T> tape = Tape<T>::over(tile_of(part) + kTile * Tile<T>::size(block_), block_, kTile, 0);
    if (block_.order == Order::weights_first && !scatters_) {
      // The senders read `grad_out` once all centres of the chunk are done.
      tape.arrays.out = workspace_.of_centres + (tile.begin - chunk.begin) * out_size();
    }
    return tape;
  }

  int rows_in_reach() const {
    return task_.part == Part::interior ? graph_.owned() : graph_.rows();
  }
  std::ptrdiff_t out_size() const { return block_.components * layer_.width; }
  /// Going backward by centre, a sender's dE/dQ lies behind its Q.
  MatrixView<T> q() const {
    return {workspace_.of_senders, (scatters_ ? 2 : 1) * weights_.forward.columns};
  }
  MatrixView<T> grad_q() const { return q().from(0, weights_.forward.columns); }
  MatrixView<T> padded_input() const { return {workspace_.of_rows, layer_.inputs}; }
  /// Neighbours are shared between threads, so each thread adds to a copy of its own.
  MatrixView<T> padded_gradient(int part) const {
    return padded_input().from(std::ptrdiff_t{graph_.rows()} * (part + 1));
  }

  struct TileEdges {
    CentreEdges<T> of_centre[kTile];
    Bundle<T> bundles[kTile / kFewestLanes];  ///< in a first block
  };

  /// Describes the edges of a tile's centres, and computes their geometry.
  void find_edges(int part, Range places, TileEdges& tile) const {
    T* room = sums_of(part) + workspace_.edges_offset;
    CentreEdges<T>* const edges = tile.of_centre;
    for (int k = 0; k < places.size(); ++k) {
      const std::int64_t first = chunks_.first_edge()[places.begin + k];
      const auto count =
          static_cast<int>(graph_.end(block_.cutoff)[centres_[places.begin + k]] - first);
      edges[k] = {count,
                  graph_.neighbor() + first,
                  graph_.separation() + first,
                  task_.grad_separation + 3 * first,
                  nullptr,
                  nullptr};
    }
    if (block_.order == Order::one_hot) {
      for_each_bundle(places, tile, [&](Bundle<T>& bundle, int first) {
        bundle.edges = edges + first;
        bundle.centres = std::min(routines_.lanes, places.size() - first);
        room = routines_.make_bundle(layer_, graph_.element(), task_.backward, room, bundle);
      });
      return;
    }
    for (int k = 0; k < places.size(); ++k) {
      edges[k].geometry = room;
      room += std::ptrdiff_t{block_.padded(edges[k].count)} * kGeometrySize;
    }
    for (int k = 0; k < places.size() && scatters_; ++k) {
      edges[k].kept = room;
      room += std::ptrdiff_t{block_.padded(edges[k].count)} * kept_size(block_);
    }
    routines_.find_geometry(layer_, edges, places.size(), sums_backward_by_centre());
  }

  /// Calls `work(bundle, its first centre in the tile)`.
  template <class Work>
  void for_each_bundle(Range places, TileEdges& edges, const Work& work) const {
    Bundle<T>* bundle = edges.bundles;
    for (int first = 0; first < places.size(); first += routines_.lanes) work(*bundle++, first);
  }

  bool sums_backward_by_centre() const {
    return task_.backward && (block_.order != Order::weights_first || scatters_);
  }

  /// Where only the senders need Q, it is made at the last moment.
  void run_wave(const Waves::Wave& wave, Range chunk) const {
    const Waves& waves = chunks_.waves();
    const bool centres_need_q = task_.forward || scatters_;
    if (centres_need_q) {
      for_each_tile(wave.entering, kTile, [&](int /*part*/, Range tile) {
        apply_weights(waves.entering() + tile.begin, tile.size());
      });
    }
    run_centres(wave.centres, chunk);
    if (!task_.backward) return;
    for_each_tile(wave.leaving, kTile, [&](int part, Range tile) {
      const int* rows = waves.leaving() + tile.begin;
      if (!centres_need_q) apply_weights(rows, tile.size());
      if (!scatters_) return_messages(part, rows, tile.size(), chunk);
      apply_weights_backward(part, rows, tile.size());
    });
  }

  void run_centres(Range centres, Range chunk) const {
    for_each_tile(centres, block_.tile, [&](int part, Range places) {
      const Tape<T> tape = tape_of(part, places, chunk);
      Tile<T> tile(block_, tile_of(part), places.size());
      TileEdges edges;
      if (task_.forward || sums_backward_by_centre()) find_edges(part, places, edges);
      if (task_.forward) forward(part, places, edges, tile, tape);
      if (task_.backward) backward(part, places, edges, tile, tape);
    });
  }

  void forward(int part, Range places, TileEdges& edges, Tile<T>& tile, const Tape<T>& tape) const {
    T* const out = tape.arrays.out;
    for (int k = 0; k < places.size(); ++k) {
      lookahead_.before_forward(places.begin + k);
      if (block_.order == Order::weights_first) {
        sum_messages(part, edges.of_centre[k], out + k * out_size());
      } else if (block_.order == Order::environment_first) {
        T* const sums = environment(part)[k];
        std::fill_n(sums, weights_.forward.depth, T{});
        routines_.sum_features(layer_, edges.of_centre[k], padded_input().data, sums);
      }
    }
    if (block_.order == Order::environment_first) {
      multiply(places.size(), environment(part), weights_.forward, out);
    } else if (block_.order == Order::one_hot) {
      for_each_bundle(places, edges, [&](const Bundle<T>& bundle, int first) {
        routines_.sum_elements(layer_, bundle, weights_.forward, sums_of(part),
                               out + first * out_size());
      });
    }

    const int* centre = centres_.data() + places.begin;
    const MatrixView<T> input = tile.rows(block_.inputs);
    std::fill(input[0], input[places.size()], T{});
    for (int k = 0; k < places.size(); ++k) {
      if (block_.order == Order::one_hot) {
        input[k][graph_.element()[centre[k]]] = 1;
      } else {
        std::copy_n(task_.input[centre[k]], block_.inputs, input[k]);
      }
    }
    tile.forward(tape);
    for (int k = 0; k < places.size(); ++k) {
      std::copy_n(tile.rows(block_.outputs)[k], block_.outputs, task_.output[centre[k]]);
    }
  }

  void backward(int part, Range places, TileEdges& edges, Tile<T>& tile,
                const Tape<T>& tape) const {
    const int* centre = centres_.data() + places.begin;
    const MatrixView<T> grad_output = tile.rows(block_.outputs);
    for (int k = 0; k < places.size(); ++k) {
      copy_padded(task_.grad_output[centre[k]], block_.outputs, grad_output[k], grad_output.stride);
    }
    const std::ptrdiff_t first = places.begin * out_size();
    const std::ptrdiff_t size = places.size() * out_size();
    if (task_.pass == Pass::moment) {
      std::copy_n(workspace_.spare_out + first, size, tape.arrays.out);
    } else if (workspace_.spare_out != nullptr) {
      std::copy_n(tape.arrays.out, size, workspace_.spare_out + first);
    }
    tile.backward(tape, sums_of(part));
    if (workspace_.grad_out != nullptr) {
      std::copy_n(tape.arrays.out, size, workspace_.grad_out + first);
    }
    for (int k = 0; k < places.size() && block_.order != Order::one_hot; ++k) {
      add_row(tile.rows(block_.inputs)[k], block_.inputs, task_.grad_input[centre[k]]);
    }
    sum_edges_backward(part, places, edges, tape.arrays.out);
  }

  /// All but the sums by sender.
  void sum_edges_backward(int part, Range places, TileEdges& edges, const T* grad_out) const {
    if (!sums_backward_by_centre()) return;
    if (block_.order == Order::environment_first) {
      multiply(places.size(), {grad_out, layer_.width}, weights_.backward, environment(part).data);
    }
    for (int k = 0; k < places.size(); ++k) {
      lookahead_.before_backward(places.begin + k);
      const CentreEdges<T>& own = edges.of_centre[k];
      if (block_.order == Order::environment_first) {
        routines_.sum_features_backward(layer_, own, padded_input().data, environment(part)[k],
                                        padded_gradient(part).data);
      } else if (scatters_) {
        if (!task_.forward) sum_messages(part, own, nullptr);
        routines_.scatter_messages(layer_, own, grad_out + k * out_size(),
                                   chunks_.waves().slot_of_row(), grad_q());
      }
    }
    if (block_.order != Order::one_hot) return;
    for_each_bundle(places, edges, [&](const Bundle<T>& bundle, int first) {
      routines_.sum_elements_backward(layer_, bundle, weights_.forward.depth, block_.by_entry,
                                      grad_out + first * out_size(), sums_of(part));
    });
  }

  void sum_messages(int part, const CentreEdges<T>& edges, T* out) const {
    routines_.sum_messages(layer_, edges, q(), chunks_.waves().slot_of_row(), sums_of(part), out);
  }

  /// Of a tile in a later block, or its gradient: [atoms][nu][b]
  MatrixView<T> environment(int part) const { return {sums_of(part), weights_.forward.depth}; }

  void pad_input() const {
    for_each_part({0, rows_in_reach()}, threads_, [&](int part, Range rows) {
      for (int row = rows.begin; row < rows.end; ++row) {
        copy_padded(task_.input[row], block_.inputs, padded_input()[row], layer_.inputs);
      }
      if (task_.backward) {
        std::fill(padded_gradient(part).data, padded_gradient(part)[rows_in_reach()], T{});
      }
    });
  }

  void collect_input_gradients() const {
    for_each_part({0, rows_in_reach()}, threads_, [&](int /*part*/, Range rows) {
      for (int row = rows.begin; row < rows.end; ++row) {
        for (int part = 0; part < threads_; ++part) {
          add_row(padded_gradient(part)[row], block_.inputs, task_.grad_input[row]);
        }
      }
    });
  }

  /// Q = V z
  void apply_weights(const int* row, int senders) const {
    int slots[kTile];
    for (int k = 0; k < senders; ++k) {
      slots[k] = chunks_.waves().slot_of_row()[row[k]];
      if (scatters_) std::fill_n(grad_q()[slots[k]], weights_.forward.columns, T{});
    }
    routines_.multiply({senders, task_.input, weights_.forward, nullptr, {}, q(), slots, row});
  }

  /// The edge gradients of these senders, and their dE/dQ in the thread's sums.
  void return_messages(int part, const int* row, int senders, Range chunk) const {
    const int* slot = chunks_.waves().slot_of_row();
    const EdgesByNeighbor& groups = chunks_.by_sender();
    const T* grad_out = tape_of(part, chunk, chunk).arrays.out;
    const MatrixView<T> sums{sums_of(part), q().stride};
    for (int k = 0; k < senders; ++k) {
      lookahead_.beyond_sender(row + k, senders - k - 1, chunk, q());
      const std::int64_t* first = groups.first() + row[k];
      const SenderEdges<T> edges{static_cast<int>(first[1] - first[0]), groups.entries() + first[0],
                                 chunks_.first_edge() + chunk.begin, graph_.separation(),
                                 task_.grad_separation};
      std::fill_n(sums[k], sums.stride, T{});
      routines_.sum_messages_backward(layer_, edges, q()[slot[row[k]]], grad_out, sums[k]);
    }
  }

  /// grad_input += dE/dQ V
  void apply_weights_backward(int part, const int* row, int senders) const {
    const MatrixView<T> grad_z{tile_of(part), layer_.inputs};
    if (scatters_) {
      int slots[kTile];
      for (int k = 0; k < senders; ++k) slots[k] = chunks_.waves().slot_of_row()[row[k]];
      routines_.multiply(
          {senders, grad_q(), weights_.backward, nullptr, {}, grad_z, nullptr, slots});
    } else {
      multiply(senders, {sums_of(part), q().stride}, weights_.backward, grad_z.data);
    }
    for (int k = 0; k < senders; ++k) add_row(grad_z[k], block_.inputs, task_.grad_input[row[k]]);
  }

  void multiply(int rows, MatrixView<const T> a, const Panels<T>& b, T* c) const {
    routines_.multiply({rows, a, b, nullptr, {}, {c, b.columns}});
  }

  const PackedBlock<T>& block_;
  const Routines<T>& routines_;
  const Layer<T>& layer_;
  const BlockTask<T>& task_;
  const SpatialGraph<T>& graph_;
  Chunks& chunks_;
  const std::vector<int>& centres_;
  const Workspace<T>& workspace_;
  int threads_;
  bool scatters_;
  Lookahead<T> lookahead_;
  PackedLinear<T> weights_;
};

}  // namespace

template <class T>
Needs needs_of(const PackedBlock<T>& block, bool keeps_tape, int threads, WayBack way_back) {
  Needs needs;
  needs.per_thread =
      kTile * (sums_size(block) + Tile<T>::size(block) + (keeps_tape ? 0 : Tape<T>::size(block)));
  needs.per_edge = static_cast<std::size_t>(block.tile) * kGeometrySize;
  if (block.order == Order::one_hot) {
    // At worst, each centre of a bundle has its edges to an element of its own.
    const std::size_t slots = std::min(block.inputs, block.routines.lanes);
    needs.per_edge = block.tile * (1 + slots * (4 + kGeometrySize + block.layer.sensitivities));
  } else if (block.order == Order::environment_first) {
    needs.per_row = static_cast<std::size_t>(1 + threads) * block.layer.inputs;
  } else if (block.order == Order::weights_first && way_back == WayBack::by_centre) {
    needs.per_sender = 2 * static_cast<std::size_t>(block.weights.forward.columns);
    needs.per_edge += static_cast<std::size_t>(block.tile) * kept_size(block);
  } else if (block.order == Order::weights_first) {
    needs.per_sender = block.weights.forward.columns;
    needs.per_centre = keeps_tape ? 0 : block.components * block.layer.width;
  }
  return needs;
}

template <class T>
void run_block(const PackedBlock<T>& block, const BlockTask<T>& task, const SpatialGraph<T>& graph,
               Chunks& chunks, const Workspace<T>& workspace, int threads) {
  BlockLoops<T>(block, task, graph, chunks, workspace, threads).run();
}

template Needs needs_of(const PackedBlock<float>&, bool, int, WayBack);
template Needs needs_of(const PackedBlock<double>&, bool, int, WayBack);
template void run_block(const PackedBlock<float>&, const BlockTask<float>&,
                        const SpatialGraph<float>&, Chunks&, const Workspace<float>&, int);
template void run_block(const PackedBlock<double>&, const BlockTask<double>&,
                        const SpatialGraph<double>&, Chunks&, const Workspace<double>&, int);

}  // namespace halo::hipnn::cpu
