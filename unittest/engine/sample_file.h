// A small .hipnn file with every kind of term, which a test can spoil before it is written.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace halo::test {

struct SampleFile {
  struct Tensor {
    std::vector<long> shape;
    std::vector<double> values;
  };

  /// Elements O and H; a network of one HipnnQuad and one HIP-HOP block; charges and a repulsion.
  SampleFile();

  /// Gives a tensor this shape, and seeded values.
  void set(const std::string& name, const std::vector<long>& shape);
  std::string header() const;
  std::string bytes() const { return bytes_with(header()); }
  std::string bytes_with(const std::string& other_header) const;

  std::string model;
  std::map<std::string, Tensor> tensors;
};

/// `text` with its first `from` replaced. Throws if there is none.
std::string replaced(std::string text, const std::string& from, const std::string& to);

}  // namespace halo::test
