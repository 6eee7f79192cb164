// haloplugin.so. LAMMPS only logs a plugin that fails to open, and opens one built for another
// version without a word. So this small library, which uses LAMMPS's C interface alone, checks the
// host before it opens the real ones. Where it cannot, it registers styles that say why.
#include <dlfcn.h>
#include <mpi.h>

#include <climits>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>

#include "built_for.h"
#include "lammps/plugin/registration.h"
#include "lammps/plugin/styles.h"
#include "lammps_features.h"
#include "lmptype.h"

namespace halo::lammps {
namespace {

/// A function of the running LAMMPS, or null.
template <class Function>
Function* host_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

/// The two families of MPI libraries disagree on what a communicator is.
std::string mpi_name(bool has_mpi, bool open_mpi) {
  if (!has_mpi) return "no MPI";
  return open_mpi ? "Open MPI" : "an MPI of the MPICH family";
}

std::string built_mpi() {
#if defined(MPI_STUBS)
  return mpi_name(false, false);
#elif defined(OPEN_MPI)
  return mpi_name(true, true);
#else
  return mpi_name(true, false);
#endif
}

std::string host_mpi() {
  return mpi_name(host_function<int()>("lammps_config_has_mpi_support")() != 0,
                  dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") != nullptr);
}

std::string sizes_name(int tagint_bytes, int bigint_bytes) {
  if (tagint_bytes == 8) return "integer sizes bigbig";
  return bigint_bytes == 8 ? "integer sizes smallbig" : "integer sizes smallsmall";
}

/// Empty if the host is what the libraries were compiled for.
std::string host_mismatch(void* lmp) {
  auto* version = host_function<int(void*)>("lammps_version");
  if (version == nullptr) return "this LAMMPS does not export its symbols to plugins";
  auto* setting = host_function<int(void*, const char*)>("lammps_extract_setting");
  const std::pair<std::string, std::string> traits[] = {
      {"version " + std::to_string(HALO_LAMMPS_DATE), "version " + std::to_string(version(lmp))},
      {sizes_name(sizeof(LAMMPS_NS::tagint), sizeof(LAMMPS_NS::bigint)),
       sizes_name(setting(lmp, "tagint"), setting(lmp, "bigint"))},
      {built_mpi(), host_mpi()}};
  for (const auto& [built, running] : traits) {
    if (built != running) {
      return "the plugin was built for a LAMMPS with " + built + ", and this one has " + running;
    }
  }
  return {};
}

/// One of the libraries beside this one, or the reason why it cannot be used.
struct Library {
  void* handle = nullptr;
  std::string problem;

  void open(const char* name) {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&host_mpi), &self);
    char resolved[PATH_MAX];  // a folder of plugins may hold just a link to this library
    const std::string path = realpath(self.dli_fname, resolved) ? resolved : self.dli_fname;
    handle = dlopen((path.substr(0, path.rfind('/') + 1) + name).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) problem = dlerror();
  }

  template <class Function>
  Function function(const char* name) const {
    return reinterpret_cast<Function>(dlsym(handle, name));
  }
};

struct Libraries {
  Library plain;
  Library kokkos;

  explicit Libraries(void* lmp) {
    plain.problem = host_mismatch(lmp);
    if (plain.problem.empty()) plain.open("libpair_halo.so");
    if (plain.problem.empty()) {
      plain.problem = plain.function<const char* (*)(void*)>("pair_halo_mismatch")(lmp);
    }
    if (!plain.problem.empty()) {
      kokkos.problem = plain.problem;
    } else if (!host_function<int(const char*)>("lammps_config_has_package")("KOKKOS")) {
      kokkos.problem = "this LAMMPS has no KOKKOS package";
    } else {
      kokkos.problem = HALO_NO_KOKKOS_REASON;
      if (kokkos.problem.empty()) kokkos.open("libpair_halo_kokkos.so");
      if (kokkos.problem.empty()) {
        kokkos.problem = kokkos.function<const char* (*)()>("pair_halo_kokkos_mismatch")();
      }
    }
  }
};

const Libraries& libraries(void* lmp) {
  static const Libraries opened(lmp);
  return opened;
}

[[noreturn]] void explain(void* lmp, const std::string& message) {
  constexpr int kErrorOnAllRanks = 2;  // LMP_ERROR_ALL, which ends the process
  if (auto* error = host_function<void(void*, int, const char*)>("lammps_error")) {
    error(lmp, kErrorOnAllRanks, message.c_str());
  }
  throw std::runtime_error(message);
}

constexpr const char* kRebuild =
    ". Build pair_halo against this LAMMPS, with -DLAMMPS_BINARY_DIR=<its build folder>";

void* explain_plain(void* lmp) {
  explain(lmp, "Pair style halo cannot be used: " + libraries(lmp).plain.problem + kRebuild);
}

void* explain_with_arguments(void* lmp, int /*narg*/, char** /*arg*/) {
  return explain_plain(lmp);
}

void* explain_kokkos(void* lmp) {
  const Libraries& opened = libraries(lmp);
  if (!opened.plain.problem.empty()) explain_plain(lmp);
  explain(lmp, "Pair style halo/kk cannot be used: " + opened.kokkos.problem +
                   ". Plain halo does work here; under -sf kk, put suffix off before it");
}

struct Style {
  const char* kind;
  const char* name;
  const char* info;
  bool needs_kokkos;
};

constexpr Style kStyles[] = {
    {"pair", "halo", "pair style halo", false},
    {"pair", "halo/kk", "pair style halo/kk", true},
    {"pair", "halo/kk/device", "pair style halo/kk/device", true},
    {"pair", "halo/kk/host", "pair style halo/kk/host", true},
    {"compute", "halo/atom", "compute halo/atom", false},
    {"compute", "halo/dipole", "compute halo/dipole", false},
    {"fix", "halo/efield", "fix halo/efield", false},
    {"fix", "halo/flux", "fix halo/flux", false},
    {"fix", "HALO_POSITIONS", "an internal fix of pair style halo/kk", true},
    {"command", "halo/check", "command halo/check", false},
};

Creator creator_of(const Style& style, const Libraries& opened) {
  if (style.needs_kokkos) {
    if (!opened.kokkos.problem.empty()) return reinterpret_cast<Creator>(explain_kokkos);
    return opened.kokkos.function<FindCreator>("pair_halo_kokkos_creator")(style.name);
  }
  if (opened.plain.problem.empty()) {
    return opened.plain.function<FindCreator>("pair_halo_creator")(style.name);
  }
  const std::string kind = style.kind;
  return kind == "compute" || kind == "fix" ? reinterpret_cast<Creator>(explain_with_arguments)
                                            : reinterpret_cast<Creator>(explain_plain);
}

}  // namespace
}  // namespace halo::lammps

extern "C" void lammpsplugin_init(void* lmp, void* handle, void* register_style) {
  using namespace halo::lammps;
  const Libraries& opened = libraries(lmp);
  for (const Style& style : kStyles) {
    const Creator creator = creator_of(style, opened);
    Registration registration{HALO_LAMMPS_VERSION,       style.kind, style.name, style.info,
                              "pair_halo " HALO_VERSION, creator,    handle};
    // An instance's own commands outlast `clear`, which would register them again and warn of that.
    const bool outlasts_clear = HALO_LAMMPS_HAS_STYLE_MAPS && std::string(style.kind) == "command";
    if (!outlasts_clear || !opened.plain.problem.empty()) {
      reinterpret_cast<Register>(register_style)(&registration, lmp);
    }
    if (opened.plain.problem.empty()) {
      opened.plain.function<AddStyle>("pair_halo_add_style")(lmp, style.kind, style.name, creator);
    }
  }
}
