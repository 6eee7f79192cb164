// The kernels that move rows have one thread for each scalar, with the scalars of an atom on
// neighbouring threads. LAMMPS's buffers are [atoms][slots] doubles, viewed as scalars of the rows'
// type; packing.h describes those of the direct halo.
#include <map>
#include <optional>

#include <thrust/iterator/counting_iterator.h>
#include <cub/device/device_partition.cuh>

#include "core/cuda/device_scope.h"
#include "core/cuda/launch.cuh"
#include "core/cuda/replay.h"
#include "core/cuda/signal.cuh"
#include "core/error.h"
#include "halo/memory_space.h"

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

/// A thread for each centre, as Kokkos's lists are laid out; grid rows share out a list's entries.
__global__ void mark_lists(NeighborList list, Mark* marks) {
  const std::int64_t k = cuda::thread_in_grid();
  if (k < list.centres) mark_entries(list, list.centre[k], blockIdx.y, gridDim.y, marks);
}

/// A thread for each place.
__global__ void mark_sent(Packing sent, Mark* marks) {
  const std::int64_t place = cuda::thread_in_grid();
  if (place < sent.places) marks[sent.row(static_cast<int>(place))] = Mark::in_halo;
}

constexpr int kLanesPerPlace = 8;
constexpr int kSelectors = 256;  // threads of a block

/// `counters` has one for each message and one for the thread blocks, all zero before and after.
struct Counting {
  unsigned* counters;
  int* counts;
};

/// A few lanes share each place's edges. Slots are handed out in any order.
__global__ void __launch_bounds__(kSelectors)
    select_rows(Neighborhood around, Packing sent, Counting counting) {
  // Atomics on one address queue up, so the places of the block's first message count together.
  __shared__ int first_message, in_block, before_block;
  cuda::let_next_kernel_start();
  const Item item(kLanesPerPlace);
  const bool has_place = item.atom < sent.places;
  const int place = has_place ? static_cast<int>(item.atom) : sent.places - 1;
  const int message = sent.message_of(place);
  if (threadIdx.x == 0) {
    first_message = message;
    in_block = 0;
  }
  const bool sees_one =
      has_place && around.reaches(sent.rows[place], sent.messages[message].ghost_rows, item.scalar,
                                  kLanesPerPlace);
  const unsigned seen =
      __ballot_sync(cuda::kAllLanes, sees_one) >> (cuda::lane_index() - item.scalar);
  const bool is_needed = seen % (1 << kLanesPerPlace) != 0;
  __syncthreads();
  const bool counts_together = message == first_message;
  int slot = Packing::kLeftOut;
  if (is_needed && item.scalar == 0) {
    slot = counts_together ? atomicAdd(&in_block, 1) : atomicAdd(counting.counters + message, 1U);
  }
  __syncthreads();
  if (threadIdx.x == 0) before_block = atomicAdd(counting.counters + message, in_block);
  __syncthreads();
  if (is_needed && counts_together) slot += before_block;
  if (has_place && item.scalar == 0) sent.slot[place] = slot;

  if (!cuda::ends_kernel(counting.counters + sent.message_count)) return;
  __threadfence();
  for (int k = 0; k < sent.message_count; ++k)
    counting.counts[k] = atomicExch(counting.counters + k, 0);
  cuda::await_last_kernel();
}

/// From the places' rows, of `width` words, into the buffer. The model's next kernel waits for this
/// one, so it finds its addresses beforehand.
template <class Word>
__global__ void gather_rows(Packing packing, int width, char* buffer, void* rows,
                            cuda::SignalView signal) {
  const Item item(width);
  cuda::let_next_kernel_start();
  if (item.atom < packing.places) {
    const auto place = static_cast<int>(item.atom);
    const Word* const from = static_cast<const Word*>(rows) + packing.row(place) * width;
    const Packing::Spot spot = packing.locate(buffer, place, width * sizeof(Word));
    cuda::await_last_kernel();
    const Word word = from[item.scalar];
    char* const to = spot.on_leaving(item.scalar == 0);
    if (to != nullptr) reinterpret_cast<Word*>(to)[item.scalar] = word;
  } else {
    cuda::await_last_kernel();
  }
  if (cuda::ends_kernel(signal.ended)) cuda::raise(signal);
}

/// The other way.
template <class Word>
__global__ void scatter_rows(Packing packing, int width, char* buffer, void* rows,
                             ReturnRoom room) {
  cuda::run_beside();
  const Item item(width);
  if (item.atom >= packing.places) return;
  const auto place = static_cast<int>(item.atom);
  const Packing::Spot spot = packing.locate(buffer, place, width * sizeof(Word));
  const char* from = spot.on_arrival(item.scalar == 0);
  static_cast<Word*>(rows)[packing.row(place) * width + item.scalar] =
      from == nullptr ? Word{} : reinterpret_cast<const Word*>(from)[item.scalar];
  if (room.buffer == nullptr) return;
  char* const back = spot.in(room.buffer, from);
  if (item.scalar == 0) room.rows[place] = back;
  if (back != nullptr) reinterpret_cast<Word*>(back)[item.scalar] = {};
}

__global__ void place_ghost_positions(const __grid_constant__ GhostPositions positions) {
  cuda::run_beside();
  const Item item(3);
  if (item.atom < positions.packing.places) positions.set(static_cast<int>(item.atom), item.scalar);
}

/// Adds the buffer to the places' rows, of which several may be one. It takes `kEach` scalars at
/// once.
template <class T, int kEach>
__global__ void add_rows(Packing packing, int width, char* buffer, void* rows, bool is_beside) {
  is_beside ? cuda::run_beside() : cuda::await_turn();
  const Item item(width);
  if (item.atom >= packing.places) return;
  const auto place = static_cast<int>(item.atom);
  const char* row = packing.locate(buffer, place, width * kEach * sizeof(T)).row();
  if (row == nullptr) return;
  const T* from = reinterpret_cast<const T*>(row) + item.scalar * kEach;
  T* const to = static_cast<T*>(rows) + (packing.row(place) * width + item.scalar) * kEach;
#if __CUDA_ARCH__ >= 900
  if constexpr (kEach == 4) {
    __builtin_assume(__isGlobal(to));
    atomicAdd(reinterpret_cast<float4*>(to), *reinterpret_cast<const float4*>(from));
  } else
#endif
  {
    for (int k = 0; k < kEach; ++k) cuda::add_atomically(to + k, from[k]);
  }
}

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

/// to = from: LAMMPS's positions, in its precision and layout, as [atoms][3] doubles.
__global__ void read_components(Vectors from, int atoms, double* to) {
  const Item item(3);
  if (item.atom < atoms) to[3 * item.atom + item.scalar] = from.at(item.atom, item.scalar);
}

/// to += scale from: forces as [atoms][3] doubles, into LAMMPS's precision and layout.
template <class T>
__global__ void add_components(const double* from, double scale, int atoms, Vectors to) {
  const Item item(3);
  if (item.atom >= atoms) return;
  static_cast<T*>(to.data)[to.place(item.atom, item.scalar)] +=
      scale * from[3 * item.atom + item.scalar];
}

/// LAMMPS calls from outside any evaluator, where another GPU may be current.
class ScopedGpuMemory final : public cuda::GpuMemory {
 public:
  /// `source` allocates.
  ScopedGpuMemory(int device, cudaStream_t queue, const Memory& source = cuda::kGpuMemory)
      : GpuMemory(queue), device_(device), source_(source) {}

  cuda::DeviceScope enter() const { return cuda::DeviceScope(device_); }

  /// For destructors. At exit CUDA may have shut down, and has then freed everything itself.
  template <class Work>
  void while_cuda_lives(const Work& work) const {
    try {
      const cuda::DeviceScope scope = enter();
      work();
    } catch (const Error&) {
    }
  }

  void* allocate(std::size_t bytes) const override {
    const cuda::DeviceScope scope = enter();
    return source_.allocate(bytes);
  }
  void release(void* data) const override {
    while_cuda_lives([&] { source_.release(data); });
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
  const Memory& source_;
};

class CudaSpace final : public MemorySpace {
 public:
  CudaSpace(int device, void* stream)
      : memory_(device, static_cast<cudaStream_t>(stream)),
        pinned_(device, memory_.stream, cuda::kPinnedMemory),
        side_(device, nullptr) {
    const cuda::DeviceScope scope = memory_.enter();
    side_.stream = side_stream_.emplace().get();
    gathered_.emplace();
    // Waiting on an idle processor, it would else keep the interior's kernel from shared memory.
    for (const auto kernel : {gather_rows<int4>, gather_rows<int>}) {
      cuda::check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                       cudaSharedmemCarveoutMaxShared),
                  "reserving shared memory");
    }
  }
  ~CudaSpace() override {
    memory_.while_cuda_lives([&] {
      side_stream_.reset();
      gathered_.reset();
    });
  }
  CudaSpace(const CudaSpace&) = delete;
  CudaSpace& operator=(const CudaSpace&) = delete;

  const Memory& memory() const override { return memory_; }
  const Memory& pinned() const override { return pinned_; }
  const Memory& side() const override { return side_; }

  void join() override {
    const cuda::DeviceScope scope = memory_.enter();
    side_stream_->join(memory_.stream);
  }

  void mark_halo(const NeighborList& list, Mark* marks) override {
    constexpr int kThreadsPerList = 8;
    const cuda::DeviceScope scope = memory_.enter();
    cuda::launch(mark_lists, dim3(cuda::thread_each(list.centres).x, kThreadsPerList),
                 memory_.stream, list, marks);
  }

  int split_atoms(const Packing& sent, int owned, Mark* marks, int* atoms_by_part) override {
    if (owned == 0) return 0;
    launch(mark_sent, sent.places, 1, sent, marks);
    const cuda::DeviceScope scope = memory_.enter();
    int* const boundary = boundary_.reserve(1);
    cuda::with_scratch(scratch_, "splitting the atoms", [&](void* scratch, std::size_t& bytes) {
      return cub::DevicePartition::Flagged(scratch, bytes, thrust::counting_iterator<int>(0),
                                           reinterpret_cast<std::uint8_t*>(marks), atoms_by_part,
                                           boundary, owned, memory_.stream);
    });
    memory_.wait();
    return *boundary;
  }

  void select(const Neighborhood& around, const Packing& sent, int* counts) override {
    const cuda::DeviceScope scope = memory_.enter();
    // The selections of a step run side by side.
    Buffer<unsigned>& counters = counters_.try_emplace(around.number, memory_).first->second;
    if (counters.capacity() <= static_cast<std::size_t>(sent.message_count)) {
      counters.reserve(sent.message_count + 1);
      memory_.zero(counters.data(), counters.bytes());
      memory_.wait();  // the kernel will not
    }
    const int blocks = cuda::ceil_div(std::int64_t{sent.places} * kLanesPerPlace, kSelectors);
    cuda::launch_early(select_rows, {dim3(blocks), kSelectors}, memory_.stream, around, sent,
                       Counting{counters.data(), counts});
  }

  void gather(const Rows& rows, const Packing& packing, char* buffer) override {
    move(gather_rows<int4>, gather_rows<int>, sizeof(int), rows, packing, buffer,
         gathered_->next());
  }
  cuda::SignalView expect_gather() override { return gathered_->next(); }
  void await_gather() override {
    const cuda::DeviceScope scope = memory_.enter();
    gathered_->wait(memory_.stream);
  }
  void scatter(char* buffer, const Packing& packing, const Rows& rows,
               const ReturnRoom& room) override {
    move(scatter_rows<int4>, scatter_rows<int>, sizeof(int), rows, packing, buffer, room);
  }
  void place_ghosts(const GhostPositions& positions) override {
    const cuda::DeviceScope scope = memory_.enter();
    cuda::launch_early(place_ghost_positions,
                       cuda::with_spare_block(cuda::thread_each(3L * positions.packing.places)),
                       memory_.stream, positions);
  }
  void add_returned(char* buffer, const Packing& packing, const Rows& rows) override {
    if (rows.scalar == Scalar::float32) {
      move(add_rows<float, 4>, add_rows<float, 1>, sizeof(float), rows, packing, buffer,
           rows.takes_atomics);
    } else {
      move(add_rows<double, 2>, add_rows<double, 1>, sizeof(double), rows, packing, buffer,
           rows.takes_atomics);
    }
  }

  void pack(const RowSlice& rows, const MessageAtoms& atoms, double* buffer) override {
    launch(rows.scalar == Scalar::float32 ? pack_rows<float> : pack_rows<double>, atoms.count,
           rows.scalars, rows, atoms, buffer);
  }
  void unpack(const RowSlice& rows, const MessageAtoms& atoms, const double* buffer) override {
    launch(rows.scalar == Scalar::float32 ? unpack_rows<float> : unpack_rows<double>, atoms.count,
           rows.scalars, rows, atoms, buffer);
  }

  void read_vectors(const Vectors& from, int atoms, double* to) override {
    launch(read_components, atoms, 3, from, atoms, to);
  }
  void add_vectors(const double* from, double scale, int atoms, const Vectors& to) override {
    launch(to.scalar == Scalar::float32 ? add_components<float> : add_components<double>, atoms, 3,
           from, scale, atoms, to);
  }

 private:
  /// `wide` takes 16 bytes with each thread, where the rows allow that, and `narrow` takes `bytes`.
  /// There is a spare thread block even without rows, as a signal needs one.
  template <class Kernel, class... More>
  void move(Kernel wide, Kernel narrow, std::size_t bytes, const Rows& rows, const Packing& packing,
            char* buffer, const More&... more) {
    constexpr int kThreads = 512;
    const bool is_wide =
        (reinterpret_cast<std::uintptr_t>(rows.data) | rows.row_bytes()) % sizeof(int4) == 0;
    const auto width = static_cast<int>(rows.row_bytes() / (is_wide ? sizeof(int4) : bytes));
    const int blocks = cuda::ceil_div(std::int64_t{packing.places} * width, kThreads) + 1;
    const cuda::DeviceScope scope = memory_.enter();
    cuda::launch_early(is_wide ? wide : narrow, {dim3(blocks), kThreads}, memory_.stream, packing,
                       width, buffer, rows.data, more...);
  }

  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), std::int64_t atoms, int width, Arguments... arguments) {
    const cuda::DeviceScope scope = memory_.enter();
    cuda::launch(kernel, cuda::thread_each(atoms * width), memory_.stream, arguments...);
  }

  ScopedGpuMemory memory_, pinned_, side_;
  std::optional<cuda::Stream> side_stream_;
  std::optional<cuda::Signal> gathered_;
  Buffer<int> boundary_{pinned_};
  std::map<int, Buffer<unsigned>> counters_;
  Buffer<char> scratch_{memory_};
};

}  // namespace

std::unique_ptr<MemorySpace> make_cuda_space(const Settings& gpu) {
  return std::make_unique<CudaSpace>(gpu.cuda_device, gpu.cuda_stream);
}

}  // namespace halo::lammps
