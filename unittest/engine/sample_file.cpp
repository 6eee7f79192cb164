#include "sample_file.h"

#include <cstdint>

#include "support/random.h"

namespace halo::test {
namespace {

constexpr const char* kModel = R"({
"elements": [{"name": "O", "number": 8}, {"name": "H", "number": 1}],
"units": {"energy": {"base": "eV", "scale": 1.0, "label": "eV"},
"distance": {"base": "angstrom", "scale": 1.0, "label": "angstrom"}},
"cutoff": 5.0, "members": 1,
"networks": [{"member": 0, "class": "HipnnQuad", "element_inputs": [2, 0],
"activation": {"kind": "softplus", "parameter": 1.0, "threshold": 20.0},
"blocks": [{"cutoff": 4.0, "radial": "inverse", "l_max": 2, "reduction": "norms",
"cusp_reg": 0.1, "resnet": true, "atom_layers": 1},
{"cutoff": 3.5, "radial": "gaussian", "l_max": 1, "reduction": "invariants",
"n_max": 2, "group_norm_eps": 0.01, "resnet": false, "atom_layers": 0}]}],
"energy_heads": [{"network": 0, "offset_is_a_term": true}],
"charge_heads": [{"network": 0}],
"coulombs": [{"charges": 0, "constant": 14.4, "radius": 5.0, "screenings": [
{"kind": "wolf", "parameter": 0.2}, {"kind": "cosine_damping", "parameter": 3.0},
{"kind": "q_potential", "parameter": 2}]}],
"repulsions": [{"member": 0, "kind": "polynomial", "cutoff": 3.0, "power": 3.0},
{"member": 0, "kind": "exponential", "cutoff": 3.0, "power": 0.0}]})";

std::string json_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '\n' ? ' ' : letter;
  }
  return quoted + "\"";
}

template <class T>
void append_bytes(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

SampleFile::SampleFile() : model(kModel) {
  const auto set_linear = [&](const std::string& name, long outputs, long inputs) {
    set(name + ".weight", {outputs, inputs});
    set(name + ".bias", {outputs});
  };
  const std::string first = "networks.0.blocks.0.interaction.";
  tensors[first + "mu"] = {{3}, {1.5, 3.0, 2.0}};
  tensors[first + "sigma"] = {{3}, {9, -8, 7}};
  set(first + "matching", {3, 2});
  set(first + "weights", {2, 2, 3});
  set(first + "vecscales", {2});
  set(first + "quadscales", {2});
  set_linear(first + "self", 2, 3);
  set_linear(first + "res", 3, 2);
  set_linear("networks.0.blocks.0.atom_layers.0.base", 2, 3);
  set_linear("networks.0.blocks.0.atom_layers.0.res", 3, 2);

  const std::string second = "networks.0.blocks.1.interaction.";
  tensors[second + "mu"] = {{2}, {2.5, 1.8}};
  tensors[second + "sigma"] = {{2}, {0.5, -0.4}};
  set(second + "weights", {2, 4, 3});
  set_linear(second + "self", 4, 3);
  set(second + "mixing", {4, 2, 4});
  set(second + "group_norm.weight", {8});
  set(second + "group_norm.bias", {8});

  for (const std::string head : {"energy_heads.0.", "charge_heads.0."}) {
    set(head + "offset", {3});
    set(head + "blocks.0.weight", {3});
    set(head + "blocks.0.bias", {1});
    set(head + "blocks.1.weight", {4});
    set(head + "blocks.1.bias", {1});
  }
  for (const std::string term : {"repulsions.0.", "repulsions.1."}) {
    set(term + "strength", {2, 2});
    tensors[term + "shape"] = {{2, 2}, {2.5, 2.2, 2.8, 2.0}};
  }
}

void SampleFile::set(const std::string& name, const std::vector<long>& shape) {
  std::size_t count = 1;
  for (const long length : shape) count *= length;
  const std::size_t seed = tensors.size();
  tensors[name] = {shape, Random(seed).centred(count, 0.4)};
}

std::string SampleFile::header() const {
  std::string text = R"({"__metadata__":{"format":"pair_halo.hipnn","version":"1",)"
                     R"("provenance":"{}","model":)" +
                     json_string(model) + "}";
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    std::string shape;
    for (const long length : tensor.shape)
      shape += (shape.empty() ? "" : ",") + std::to_string(length);
    text += "," + json_string(name) + R"(:{"dtype":"F64","shape":[)" + shape +
            R"(],"data_offsets":[)" + std::to_string(offset) + ",";
    offset += tensor.values.size() * sizeof(double);
    text += std::to_string(offset) + "]}";
  }
  return text + "}";
}

std::string SampleFile::bytes_with(const std::string& other_header) const {
  std::string bytes;
  append_bytes<std::uint64_t>(bytes, other_header.size());
  bytes += other_header;
  for (const auto& [name, tensor] : tensors) {
    for (const double value : tensor.values) append_bytes(bytes, value);
  }
  return bytes;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

}  // namespace halo::test
