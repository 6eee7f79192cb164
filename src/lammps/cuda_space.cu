// Every kernel here has one thread for each scalar that it moves, with the scalars of an atom on
// neighbouring threads. A buffer is [atoms][slots] doubles, viewed as scalars of the rows' type.
#include "core/cuda/device_scope.h"
#include "core/cuda/warp.cuh"
#include "lammps/memory_space.h"

namespace halo::lammps {
namespace {

/// This thread's atom and scalar, of `width` scalars for each atom.
struct Item {
  std::int64_t atom;
  int scalar;

  __device__ explicit Item(int width) {
    const std::int64_t index = cuda::thread_in_grid();
    atom = index / width;
    scalar = static_cast<int>(index - atom * width);
  }
};

/// Copies the atoms' rows into the buffer. A folded ghost sends zeros, since its share is already
/// in its owner's row.
template <class T>
__global__ void pack_rows(RowSlice rows, MessageAtoms atoms, double* buffer) {
  const Item item(rows.scalars);
  if (item.atom >= atoms.count) return;
  const int atom = atoms[static_cast<int>(item.atom)];
  const bool sends_zero = atoms.are_ghosts() && rows.is_folded(atom);
  reinterpret_cast<T*>(buffer + item.atom * rows.slots)[item.scalar] =
      sends_zero ? T{0} : rows.values<T>(atom)[item.scalar];
}

/// Adds the buffer to the rows of listed atoms (reverse), or copies it to those of unfolded ghosts
/// (forward).
template <class T>
__global__ void unpack_rows(RowSlice rows, MessageAtoms atoms, const double* buffer) {
  const Item item(rows.scalars);
  if (item.atom >= atoms.count) return;
  const int atom = atoms[static_cast<int>(item.atom)];
  const T value = reinterpret_cast<const T*>(buffer + item.atom * rows.slots)[item.scalar];
  if (!atoms.are_ghosts()) {
    atomicAdd(rows.values<T>(atom) + item.scalar, value);  // a list may hold an atom and its images
  } else if (!rows.is_folded(atom)) {
    rows.values<T>(atom)[item.scalar] = value;
  }
}

template <class T>
__device__ T& component(const Vectors& vectors, const Item& item) {
  return static_cast<T*>(
      vectors.data)[item.atom * vectors.atom_stride + item.scalar * vectors.axis_stride];
}

/// to = from: LAMMPS's positions, in its precision and layout, as [atoms][3] doubles.
template <class T>
__global__ void read_components(Vectors from, int atoms, double* to) {
  const Item item(3);
  if (item.atom < atoms) to[3 * item.atom + item.scalar] = component<T>(from, item);
}

/// to += from: forces as [atoms][3] doubles, into LAMMPS's precision and layout.
template <class T>
__global__ void add_components(const double* from, int atoms, Vectors to) {
  const Item item(3);
  if (item.atom < atoms) component<T>(to, item) += from[3 * item.atom + item.scalar];
}

/// LAMMPS calls from outside any evaluator, where another GPU may be current.
class ScopedGpuMemory final : public cuda::GpuMemory {
 public:
  ScopedGpuMemory(int device, cudaStream_t queue) : GpuMemory(queue), device_(device) {}

  cuda::DeviceScope enter() const { return cuda::DeviceScope(device_); }

  void* allocate(std::size_t bytes) const override {
    const cuda::DeviceScope scope = enter();
    return GpuMemory::allocate(bytes);
  }
  void zero(void* data, std::size_t bytes) const override {
    const cuda::DeviceScope scope = enter();
    GpuMemory::zero(data, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) const override {
    const cuda::DeviceScope scope = enter();
    GpuMemory::copy(to, from, bytes);
  }
  void wait() const override {
    const cuda::DeviceScope scope = enter();
    GpuMemory::wait();
  }

 private:
  int device_;
};

class CudaSpace final : public MemorySpace {
 public:
  CudaSpace(int device, void* stream) : memory_(device, static_cast<cudaStream_t>(stream)) {}

  const Memory& memory() const override { return memory_; }

  void pack(const RowSlice& rows, const MessageAtoms& atoms, double* buffer) override {
    launch(rows.scalar == Scalar::float32 ? pack_rows<float> : pack_rows<double>, atoms.count,
           rows.scalars, rows, atoms, buffer);
  }
  void unpack(const RowSlice& rows, const MessageAtoms& atoms, const double* buffer) override {
    launch(rows.scalar == Scalar::float32 ? unpack_rows<float> : unpack_rows<double>, atoms.count,
           rows.scalars, rows, atoms, buffer);
  }

  void read_vectors(const Vectors& from, int atoms, double* to) override {
    launch(from.scalar == Scalar::float32 ? read_components<float> : read_components<double>, atoms,
           3, from, atoms, to);
  }
  void add_vectors(const double* from, int atoms, const Vectors& to) override {
    launch(to.scalar == Scalar::float32 ? add_components<float> : add_components<double>, atoms, 3,
           from, atoms, to);
  }

 private:
  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), std::int64_t atoms, int width, Arguments... arguments) {
    const cuda::DeviceScope scope = memory_.enter();
    cuda::launch(kernel, cuda::thread_each(atoms * width), memory_.stream, arguments...);
  }

  ScopedGpuMemory memory_;
};

}  // namespace

std::unique_ptr<MemorySpace> make_cuda_space(int device, void* stream) {
  return std::make_unique<CudaSpace>(device, stream);
}

}  // namespace halo::lammps
