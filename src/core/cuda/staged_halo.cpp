#include "core/cuda/staged_halo.h"

namespace halo::cuda {

void StagedHalo::forward(const Rows& rows) {
  if (rows.device == Device::cpu) return on_host_->forward(rows);
  on_host_->forward(fetch(rows, owned_));
  put_back(rows, owned_, rows_);
}

void StagedHalo::reverse(const Rows& rows) {
  if (rows.device == Device::cpu) return on_host_->reverse(rows);
  on_host_->reverse(fetch(rows, rows_));
  put_back(rows, 0, owned_);
}

Rows StagedHalo::fetch(const Rows& rows, int count) {
  char* staged = staging_.reserve(rows_ * rows.row_bytes());
  copy(staged, static_cast<const char*>(rows.data), count * rows.row_bytes(), stream_);
  wait_for(stream_);
  return {staged, rows.width, rows.scalar, Device::cpu};
}

void StagedHalo::put_back(const Rows& rows, int first, int end) {
  const std::size_t offset = first * rows.row_bytes();
  copy(static_cast<char*>(rows.data) + offset, staging_.data() + offset,
       (end - first) * rows.row_bytes(), stream_);
}

}  // namespace halo::cuda
