#include "core/cuda/totals.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace halo::cuda {

DeviceTotals::DeviceTotals(int members) : members_(members) {
  sums_.reserve(TotalsView::kMembers + members);
  host_sums_.reserve(TotalsView::kMembers + members);
  *fault_.reserve(1) = 0;
}

TotalsView DeviceTotals::view(const Request& request) const {
  return {request.totals ? sums_.data() : nullptr, fault_.data()};
}

void DeviceTotals::begin(const Request& request, cudaStream_t stream) const {
  if (request.totals) zero(sums_.data(), TotalsView::kMembers + members_, stream);
}

Totals DeviceTotals::finish(const Request& request, cudaStream_t stream) const {
  Totals totals;
  if (!request.totals) return totals;
  double* sums = host_sums_.data();
  copy(sums, sums_.data(), TotalsView::kMembers + members_, stream);
  wait_for(stream);
  throw_if_faulty();

  totals.energy = sums[TotalsView::kEnergy];
  std::copy_n(sums + TotalsView::kVirial, totals.virial.size(), totals.virial.begin());
  std::uint64_t bits = 0;
  std::memcpy(&bits, sums + TotalsView::kClosest, sizeof bits);
  if (bits != 0) {
    bits = ~bits;
    std::memcpy(&totals.closest_distance, &bits, sizeof bits);
  }
  const double* members = sums + TotalsView::kMembers;
  if (members_ > 1) totals.member_energies.assign(members, members + members_);
  return totals;
}

void DeviceTotals::throw_if_faulty() const {
  volatile std::uint64_t& flag = *fault_.data();
  const std::uint64_t pair = flag;
  if (pair == 0) return;
  // Kernels still in flight could raise the flag again for the same fault.
  check(cudaDeviceSynchronize(), "waiting for the GPU");
  flag = 0;
  if (pair == TotalsView::kNotFinite) throw NotFinite();
  throw BadGeometry(static_cast<int>(pair >> 32) - 1, static_cast<int>(pair & 0xffffffffU) - 1);
}

}  // namespace halo::cuda
