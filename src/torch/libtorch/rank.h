// This rank's halo, as Torch tensors. The operators reach it while a program runs.
#pragma once

#include <ATen/core/Tensor.h>

#include <exception>

#include "core/error.h"
#include "torch/runtime.h"

namespace halo::torch_model {

inline at::Tensor dense_copy(const at::Tensor& x) {
  return x.clone(at::MemoryFormat::Contiguous);
}

class Rank {
 public:
  /// Null outside LAMMPS, where one rank owns every row.
  static inline thread_local Rank* current = nullptr;

  /// The model counts its first `owned()` rows as atoms, so hidden ones move behind all others.
  Rank(const Inputs& inputs, const at::Tensor& species, Halo& halo) : inputs_(inputs), halo_(halo) {
    if (inputs.hidden > 0) {
      list_row_ = species.lt(0).to(at::kInt).argsort(/*stable=*/true, 0, false);
      model_row_ = list_row_.argsort();
    }
    current = this;
  }
  ~Rank() { current = nullptr; }
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  std::int64_t owned() const { return inputs_.owned - inputs_.hidden; }
  std::int64_t rows() const { return inputs_.rows + kPadding; }

  at::Tensor in_model_order(const at::Tensor& x) const {
    return inputs_.hidden > 0 ? x.index_select(0, list_row_) : x;
  }

  at::Tensor in_list_order(const at::Tensor& x) const {
    return inputs_.hidden > 0 ? x.index_select(0, model_row_) : x;
  }

  at::Tensor renumber(const at::Tensor& rows) const {
    return inputs_.hidden > 0 ? model_row_.take(rows) : rows;
  }

  at::Tensor gather(const at::Tensor& x) { return exchange(x, &Halo::forward); }

  at::Tensor collect(const at::Tensor& x) { return clear_halo(exchange(x, &Halo::reverse)); }

  at::Tensor mask_owned(const at::Tensor& x) const { return clear_halo(dense_copy(per_row(x))); }

  at::Tensor slice_owned(const at::Tensor& x) const {
    return dense_copy(per_row(x).narrow(0, 0, owned()));
  }

  at::Tensor pad_owned(const at::Tensor& x, const at::Tensor& like) const {
    at::Tensor padded = x.new_zeros(per_row(like).sizes());
    padded.narrow(0, 0, owned()).copy_(x);
    return padded;
  }

  at::Tensor all_reduce(const at::Tensor& x) {
    const at::Tensor sums = dense_copy(x.to(at::kCPU, at::kDouble));
    halo_.sum(sums.data_ptr<double>(), static_cast<int>(sums.numel()));
    return sums.to(x.options());
  }

  /// Compiled code turns an operator's exception into a bare error code, so it is kept here.
  std::exception_ptr fault;

 private:
  const at::Tensor& per_row(const at::Tensor& x) const {
    if (x.dim() == 0 || x.size(0) != rows()) {
      throw Error(
          "the Torch model passes a tensor without one row for each atom to a halo operator");
    }
    return x;
  }

  at::Tensor clear_halo(at::Tensor x) const {
    x.narrow(0, owned(), rows() - owned()).zero_();
    return x;
  }

  at::Tensor exchange(const at::Tensor& x, void (Halo::*move)(const Rows&)) {
    if (!halo_.needed() || x.numel() == 0) return dense_copy(per_row(x));
    const bool is_single = x.scalar_type() == at::kFloat;
    const at::Tensor moved =
        dense_copy(in_list_order(per_row(x)).to(is_single ? at::kFloat : at::kDouble));
    (halo_.*move)({moved.data_ptr(), static_cast<int>(x.numel() / rows()),
                   is_single ? Scalar::float32 : Scalar::float64,
                   x.is_cuda() ? Device::cuda : Device::cpu});
    return in_model_order(moved).to(x.scalar_type());
  }

  Inputs inputs_;
  Halo& halo_;
  at::Tensor list_row_;   ///< of each of the model's rows
  at::Tensor model_row_;  ///< of each of the list's rows
};

}  // namespace halo::torch_model
