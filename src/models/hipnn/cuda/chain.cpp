// Plans which results of a chain stay on the chip, and launches it.
#include <algorithm>
#include <climits>
#include <type_traits>
#include <utility>

#include "models/hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {
namespace {

/// Both kernels can hand a result to the next step as its input. That of float32 can also keep one
/// result for later, which is what a resnet layer needs, but not through a step wider than itself.
template <class T>
void plan_sources(std::vector<Product<T>>& steps, const DenseKind& kind) {
  constexpr bool kKeeps = std::is_same_v<T, float>;
  const int most_outputs = kKeeps ? kind.width() : kMostColumns;
  int last_wide = -1;
  int kept = -1;
  int kept_until = -1;
  for (int k = 0; k < static_cast<int>(steps.size()); ++k) {
    const auto source_of = [&](const MatrixView<T>& operand, int width, bool may_be_last,
                               bool may_be_kept) {
      int from = k - 1;
      while (from >= 0 && steps[from].output.data != operand.data) --from;
      if (from < 0) return Source::memory;
      Product<T>& maker = steps[from];
      if (maker.outputs == width && width <= most_outputs &&
          from / kStepsPerLaunch == k / kStepsPerLaunch) {
        if (may_be_last && from == k - 1) {
          maker.feeds_next = true;
          return Source::last;
        }
        if (kKeeps && may_be_kept && from >= last_wide && (from == kept || from >= kept_until)) {
          maker.is_kept = true;
          kept = from;
          kept_until = k;
          return Source::kept;
        }
      }
      maker.is_stored = true;
      return Source::memory;
    };
    Product<T>& step = steps[k];
    if (std::max(step.inputs, step.outputs) > most_outputs) last_wide = k;
    step.columns = cuda::ceil_div(step.outputs, most_outputs);
    step.stages = step.weights == nullptr ? 0 : kind.stages(step.inputs);
    const bool is_bare = step.add.data == nullptr && step.add_too.data == nullptr &&
                         step.factor.data == nullptr && step.slope.data == nullptr;
    step.spreads = is_bare && step.columns > 1 && step.inputs > 0 && step.inputs <= most_outputs;
    const bool rereads_input = kKeeps && step.columns > 1 && !step.spreads;
    step.input_source = source_of(step.input, step.inputs, !rereads_input, true);
    step.add_source = source_of(step.add, step.outputs, false, true);
    source_of(step.add_too, step.outputs, false, false);
    step.is_stored = !step.is_scratch;
  }
}

template <class T>
Form form_of(const Product<T>& step) {
  const bool adds = step.add.data != nullptr;
  const bool scales = step.factor.data != nullptr;
  const bool activates = step.slope.data != nullptr;
  if (step.input_source != Source::last || step.inputs == 0 || step.columns > 1 ||
      step.add_too.data != nullptr || adds + scales + activates != 1 || (step.is_kept && !adds)) {
    return Form::other;
  }
  if (adds) return step.add_source == Source::kept ? Form::residual : Form::other;
  return scales ? Form::scaled : Form::activated;
}

}  // namespace

template <class T>
Product<T>& Chain<T>::then(const Product<T>& step) {
  Product<T>& added = steps_.emplace_back(step);
  added.input_rows = added.output_rows = rows_;
  return added;
}

template <class T>
void Chain<T>::start_with(const Product<T>& step, const TableOperand& table) {
  then(step);
  table_ = table;
}

template <class T>
cudaStream_t Chain<T>::flush() {
  launch(std::exchange(steps_, {}), count_, false, std::exchange(table_, {}));
  return stream_;
}

template <class T>
void Chain<T>::run_apart(const Product<T>& step, int count, const TableOperand& table) {
  flush();
  launch({step}, count, true, table);
}

template <class T>
void Chain<T>::launch(std::vector<Product<T>> steps, int rows, bool is_apart,
                      TableOperand table) const {
  if (rows == 0) return;
  plan_sources(steps, kind_);
  if (table.layout.slices > 1) {
    table.per_slice = UINT_MAX / (table.layout.rows * table.layout.slice) + 1;
  }
  const int count = static_cast<int>(steps.size());
  for (int first = 0; first < count; first += kStepsPerLaunch) {
    Program<T> program{rows,        std::min(kStepsPerLaunch, count - first),
                       is_apart,    kind_.is_fast,
                       activation_, std::exchange(table, {}),
                       0,           {}};
    std::copy_n(steps.begin() + first, program.count, program.steps);
    for (int k = 0; k < program.count; ++k) {
      program.forms |= static_cast<std::uint64_t>(form_of(program.steps[k])) << 2 * k;
    }
    launch_chain(kind_, program, stream_);
  }
}

template class Chain<float>;
template class Chain<double>;

}  // namespace halo::hipnn::gpu
