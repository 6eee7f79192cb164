#include "capi/refusals.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/error.h"

namespace halo {

void refuse_unknown_elements(const ModelInfo& info, const int* elements, std::size_t atoms) {
  const int known = static_cast<int>(info.elements.size());
  const auto is_unknown = [&](int element) { return element < 0 || element >= known; };
  if (std::count_if(elements, elements + atoms, is_unknown) > 0) throw Error("no such element");
  if (info.missing_triples.empty()) return;
  std::vector<bool> present(known);
  for (std::size_t atom = 0; atom < atoms; ++atom) present[elements[atom]] = true;
  for (const auto& [i, j, k] : info.missing_triples) {
    if (!present[i] || !present[j] || !present[k]) continue;
    throw Error("missing entry '" + info.elements[i] + " " + info.elements[j] + " " +
                info.elements[k] +
                "' in the model file; every ordered triple of the elements in use needs one");
  }
}

void refuse_unknown_member(const ModelInfo& info, int member) {
  if (member < Request::kMean || member >= info.members) {
    throw Error("there is no member " + std::to_string(member));
  }
}

void refuse_overlap(int first_atom, int second_atom) {
  throw Error("atoms " + std::to_string(first_atom) + " and " + std::to_string(second_atom) +
              " overlap or have a position that is not finite");
}

}  // namespace halo
