#include "torch/model.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "core/error.h"
#include "core/gpu.h"
#include "core/input_file.h"
#include "torch/custom_libraries.h"
#include "torch/evaluators.h"

namespace halo::torch_model {
namespace {

/// The end of a zip archive lists the names of its records.
std::string read_directory(const std::string& path) {
  constexpr std::uint64_t kMostBytes = 4 << 20;
  InputFile file(path);
  return file.read(file.size() - std::min(file.size(), kMostBytes), kMostBytes);
}

bool contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

std::uint32_t crc32(const std::string& bytes) {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t value = byte;
    for (int bit = 0; bit < 8; ++bit) value = (value >> 1) ^ ((value & 1) * 0xEDB88320U);
    table[byte] = value;
  }
  std::uint32_t sum = ~0U;
  for (const unsigned char byte : bytes) sum = table[(sum ^ byte) & 0xFF] ^ (sum >> 8);
  return ~sum;
}

const char* name_of(Device device) {
  return device == Device::cpu ? "cpu" : "cuda";
}

void check_options(const Manifest& manifest, const LoadOptions& options) {
  const ModelKeywords& keywords = options.keywords;
  for (const auto& [is_given, name] : {std::pair(keywords.threebody.has_value(), "threebody"),
                                       std::pair(keywords.maxdelcs.has_value(), "maxdelcs"),
                                       std::pair(keywords.exact_gradient.has_value(), "gradient"),
                                       std::pair(keywords.zbl.has_value(), "zbl")}) {
    if (is_given) throw Error(std::string("the keyword ") + name + " is not for Torch models");
  }
  const std::vector<std::string>& known = manifest.elements;
  for (const std::string& element : options.elements) {
    if (std::find(known.begin(), known.end(), element) != known.end()) continue;
    std::string message = "the model has no element " + element + "; its elements are";
    for (const std::string& name : known) message += " " + name;
    throw Error(message);
  }
}

class TorchModel final : public Model {
 public:
  TorchModel(std::string path, Manifest manifest, const Runtime& runtime)
      : path_(std::move(path)),
        written_(std::filesystem::last_write_time(path_)),
        manifest_(std::move(manifest)),
        runtime_(runtime) {
    info_.description = manifest_.name + (manifest_.compiled ? ", AOTInductor" : ", TorchScript") +
                        " on LibTorch " + runtime.version();
    info_.file_units = manifest_.unit_labels;
    info_.elements = manifest_.elements;
    info_.cutoff = manifest_.cutoff * manifest_.length_scale;
    info_.layers = manifest_.layers;
    info_.halo_width = manifest_.halo_width;
    info_.default_precision = manifest_.programs.front().precision;
    info_.outputs = manifest_.outputs;
    if (find(Device::cpu, Precision::mixed) == nullptr) {
      info_.only_device = Device::cuda;
    } else if (find(Device::cuda, Precision::mixed) == nullptr || !runtime.has_cuda()) {
      info_.only_device = Device::cpu;
    }
    const Device device = info_.only_device.value_or(Device::cpu);
    info_.single_precision_only =
        manifest_.compiled && find(device, Precision::float64)->precision != Precision::float64;
  }

  const ModelInfo& info() const override { return info_; }

  std::unique_ptr<Evaluator> make_evaluator(const Settings& settings) const override {
    try {
      // The program is its own reference, on whichever device it has.
      if (settings.kernels == Kernels::reference && info_.only_device == Device::cuda) {
        Settings on_gpu = settings;
        on_gpu.device = Device::cuda;
        return stage_through_host(make_on_device(on_gpu), on_gpu);
      }
      return make_on_device(settings);
    } catch (const Error& error) {
      throw Error(path_ + ": " + error.what());
    }
  }

 private:
  /// The program of that precision, or else of the other.
  const ProgramEntry* find(Device device, Precision precision) const {
    const ProgramEntry* found = nullptr;
    for (const ProgramEntry& entry : manifest_.programs) {
      if (entry.device == device && (!found || entry.precision == precision)) found = &entry;
    }
    return found;
  }

  void check_compiled(const ProgramEntry& entry, const Settings& settings) const {
    if (settings.precision == Precision::float64 && entry.precision == Precision::mixed &&
        settings.kernels != Kernels::reference) {
      throw Error(
          "it was compiled in float32 only; for `precision double`, export it with "
          "precisions=[\"mixed\", \"double\"]");
    }
    const std::string& needed = entry.architecture;
    const std::string found =
        settings.device == Device::cpu ? runtime_.cpu_capability() : gpu_architecture(settings);
    if (found != needed && !(needed == "AVX2" && found == "AVX512")) {
      throw Error("its " + std::string(name_of(settings.device)) + " program was compiled for " +
                  needed + ", and this machine has " + found + "; export it again here");
    }
  }

  std::unique_ptr<Evaluator> make_on_device(const Settings& settings) const {
    const ProgramEntry* entry = find(settings.device, settings.precision);
    if (entry == nullptr) {
      const std::string has = name_of(manifest_.programs.front().device);
      const std::string wanted = name_of(settings.device);
      throw Error("it was compiled for " + has + ", not " + wanted +
                  "; use `pair_style halo device " + has + "`, or export it with devices=[\"" +
                  wanted + "\"]");
    }
    if (settings.device == Device::cuda && !runtime_.has_cuda()) {
      throw Error("the LibTorch in use has no CUDA; use `device cpu`");
    }
    if (manifest_.compiled) check_compiled(*entry, settings);
    // Torch reads the file again, and the manifest must still describe it.
    std::error_code ignored;
    if (std::filesystem::last_write_time(path_, ignored) != written_) {
      throw Error("the file has changed or gone since pair_coeff; give pair_coeff again");
    }

    ProgramSource source{path_, entry->name, entry->precision, false, {}, {}};
    if (!manifest_.compiled && settings.precision == Precision::float64) {
      source.precision = Precision::float64;
      source.widen = entry->precision == Precision::mixed;
    }
    for (const OutputInfo& output : manifest_.outputs) {
      source.output_names.push_back(output.name);
      source.output_widths.push_back(output.width);
    }
    const bool on_cpu = settings.device == Device::cpu;
    const auto make = [&] {
      return (on_cpu ? make_cpu_evaluator : make_cuda_evaluator)(
          manifest_, runtime_.load(source, settings), source.precision, settings);
    };
    return on_cpu ? make() : make_on_gpu(settings.cuda_device, make);
  }

  std::string path_;
  std::filesystem::file_time_type written_;
  Manifest manifest_;
  const Runtime& runtime_;
  ModelInfo info_;
};

}  // namespace

bool is_torch_model(const std::string& path) {
  const std::string directory = read_directory(path);
  return contains(directory, kManifestRecord) || contains(directory, "/archive_format") ||
         contains(directory, "/data/aotinductor/") || contains(directory, "/code/__torch__");
}

std::unique_ptr<Model> load_model(const std::string& path, const LoadOptions& options) {
  const std::string directory = read_directory(path);
  if (!contains(directory, "PK\x05\x06")) throw Error("this Torch model is truncated");
  if (!contains(directory, kManifestRecord)) {
    throw Error(
        "this Torch model does not state its cutoff, elements and units; save it with "
        "pair_halo.torch.export");
  }
  const Runtime& runtime = open_runtime();
  const std::unique_ptr<Archive> archive = runtime.open_archive(path);
  Manifest manifest = parse_manifest(archive->read(kManifestRecord), options.units);
  check_options(manifest, options);
  if (manifest.compiled && manifest.torch_version != runtime.version()) {
    throw Error("it was compiled with Torch " + manifest.torch_version +
                ", and pair_halo was built with Torch " + runtime.version() +
                "; export it again with that version, or as TorchScript");
  }
  for (const auto& [record, expected] : manifest.crc32) {
    if (crc32(archive->read(record)) != expected) {
      throw Error("the file is damaged: the checksum of " + record + " is wrong");
    }
  }
  load_custom_libraries(manifest, *archive, runtime);
  return std::make_unique<TorchModel>(std::filesystem::absolute(path).string(), std::move(manifest),
                                      runtime);
}

}  // namespace halo::torch_model
