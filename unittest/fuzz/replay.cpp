// Runs the fuzz target once on each file given, so that any compiler can test the corpus.
#include <cstdint>
#include <cstdio>
#include <string>

#include "core/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

int main(int argc, char** argv) {
  for (int k = 1; k < argc; ++k) {
    std::puts(argv[k]);
    halo::InputFile file(argv[k]);
    const std::string bytes = file.read(0, file.size());
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  }
  return argc > 1 ? 0 : 1;
}
