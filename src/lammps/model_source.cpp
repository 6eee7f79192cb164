#include "lammps/model_source.h"

#include <algorithm>
#include <cinttypes>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "core/error.h"
#include "lammps/text.h"
#include "models/load_model.h"
#include "update.h"

namespace halo::lammps {
namespace {

/// The size and the 64-bit FNV-1a hash of a file. Restart files keep it, so it cannot change.
std::string fingerprint_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> block(1 << 16);
  std::uint64_t size = 0;
  std::uint64_t hash = 0xcbf29ce484222325;
  do {
    file.read(block.data(), static_cast<std::streamsize>(block.size()));
    for (std::streamsize i = 0; i < file.gcount(); ++i) {
      hash = (hash ^ static_cast<unsigned char>(block[i])) * 0x100000001b3;
    }
    size += file.gcount();
  } while (file);
  return text("%" PRIu64 ":%016" PRIx64, size, hash);
}

std::string absolute(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : path;
}

std::string find_file(const ModelSource& source) {
  std::string found = LAMMPS_NS::utils::get_potential_file_path(source.path);
  if (source.fingerprint.empty()) {
    if (!found.empty()) return found;
    throw Error("cannot open the model file " + source.path +
                ", nor find it in the folders of LAMMPS_POTENTIALS");
  }
  bool exists = false;
  for (const std::string& path : {found, source.absolute_path}) {
    if (!LAMMPS_NS::platform::file_is_readable(path)) continue;
    if (fingerprint_of(path) == source.fingerprint) return path;
    exists = true;
  }
  throw Error("the model file " + source.path + " (" + source.absolute_path + ") " +
              (exists ? "has changed" : "has gone") +
              " since pair_coeff read it; name a model with a new pair_coeff command");
}

}  // namespace

std::unique_ptr<LoadedModel> load_source(LAMMPS_NS::LAMMPS* lmp, ModelSource source,
                                         const ModelKeywords& keywords) {
  LoadOptions options{lmp->update->unit_style, {}, keywords};
  for (const std::string& name : source.names) {
    const bool seen = std::count(options.elements.begin(), options.elements.end(), name) > 0;
    if (!seen && name != "NULL") options.elements.push_back(name);
  }

  const std::string path = find_file(source);
  auto loaded = std::make_unique<LoadedModel>();
  loaded->model = load_model(path, options);
  source.absolute_path = absolute(path);
  source.fingerprint = fingerprint_of(path);

  const std::vector<std::string>& elements = loaded->model->info().elements;
  loaded->element_of_type = {-1};
  for (const std::string& name : source.names) {
    const auto index = std::find(elements.begin(), elements.end(), name) - elements.begin();
    loaded->element_of_type.push_back(name == "NULL" ? -1 : static_cast<int>(index));
  }
  loaded->source = std::move(source);
  return loaded;
}

}  // namespace halo::lammps
