// A rank among several: a list that is split into boundary and interior, and the ghosts' rows.
#include <algorithm>
#include <cstring>

#include "cases.h"
#include "core/error.h"
#include "core/memory/memory.h"
#include "models/hipnn/model.h"
#include "models/hipnn/overlap.h"

#ifdef HALO_CUDA
#include "core/cuda/runtime.h"
#endif

namespace halo::test {
namespace {

/// Splits the list for another evaluator, and checks the promises that let messages leave early.
class Splitter final : public Evaluator, private NoHalo {
 public:
  Splitter(std::unique_ptr<Evaluator> evaluator, const System& system)
      : evaluator_(std::move(evaluator)), system_(system) {}

  void set_list(const NeighborList& list) override {
    std::vector<bool> on_boundary(list.owned);
    for (int row = list.owned; row < list.rows; ++row) {
      on_boundary[system_.owner(list.atom_in(row))] = true;
    }
    order_.clear();
    for (int atom = 0; atom < list.owned; ++atom) {
      for (int slot = 0; slot < list.count[atom]; ++slot) {
        if (list.row(list.neighbor(atom, slot)) >= list.owned) on_boundary[atom] = true;
      }
      order_.push_back(atom);
    }
    const auto interior = std::stable_partition(order_.begin(), order_.end(),
                                                [&](int atom) { return on_boundary[atom]; });
    list_ = list;
    list_.atoms_by_part = order_.data();
    list_.boundary = static_cast<int>(interior - order_.begin());
    evaluator_->set_list(list_);
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    halo_ = &halo;
    return evaluator_->evaluate(atoms, *this, request);
  }

  std::size_t memory_bytes() const override { return evaluator_->memory_bytes(); }
  int boundary() const { return list_.boundary; }
  int early_starts() const { return early_starts_; }
  int calls_for_progress() const { return calls_for_progress_; }

 private:
  using Bytes = std::vector<char>;

  static char* row_of(const Rows& rows, int row) {
    return static_cast<char*>(rows.data) + row * rows.row_bytes();
  }

  static const Memory& memory_of([[maybe_unused]] const Rows& rows) {
#ifdef HALO_CUDA
    if (rows.device == Device::cuda) return cuda::kGpuMemory;
#endif
    return kHostMemory;
  }

  static Bytes read(const Rows& rows, int first, int end) {
    Bytes bytes((end - first) * rows.row_bytes());
    memory_of(rows).download(bytes.data(), row_of(rows, first), bytes.size());
    return bytes;
  }

  void write_ghosts(const Rows& rows, const Bytes& bytes) const {
    memory_of(rows).copy(row_of(rows, list_.owned), bytes.data(), bytes.size());
  }

  Bytes boundary_rows(const Rows& rows) const {
    const Bytes owned = read(rows, 0, list_.owned);
    Bytes bytes;
    for (int k = 0; k < list_.boundary; ++k) {
      const char* row = owned.data() + order_[k] * rows.row_bytes();
      bytes.insert(bytes.end(), row, row + rows.row_bytes());
    }
    return bytes;
  }

  int end_of(const Rows& rows) const {
    return rows.is_by_atom ? list_.atoms : list_.rows;
  }

  /// Takes the ghosts' rows away, and leaves NaN for anyone who reads them.
  void take_ghosts(const Rows& rows) {
    ghosts_ = read(rows, list_.owned, end_of(rows));
    write_ghosts(rows, Bytes(ghosts_.size(), kSpoilt));
    ++early_starts_;
  }

  /// What was added meanwhile is lost, as it would be in a message that has left.
  void put_ghosts_back(const Rows& rows) {
    if (ghosts_.empty()) return;
    EXPECT_TRUE(read(rows, list_.owned, end_of(rows)) == Bytes(ghosts_.size(), kSpoilt));
    write_ghosts(rows, std::exchange(ghosts_, {}));
  }

  void start_forward(const Rows& rows) override {
    sent_ = boundary_rows(rows);
    take_ghosts(rows);
  }
  void forward(const Rows& rows) override {
    EXPECT_TRUE(sent_.empty() || sent_ == boundary_rows(rows));
    sent_.clear();
    put_ghosts_back(rows);
    halo_->forward(rows);
  }
  void start_reverse(const Rows& rows) override {
    take_ghosts(rows);
  }
  void reverse(const Rows& rows) override {
    put_ghosts_back(rows);
    halo_->reverse(rows);
  }
  bool returns_forces() const override {
    return true;
  }
  void return_forces(const Rows& forces) override {
    put_ghosts_back(forces);
    if (!forces.is_by_atom) halo_->reverse(forces);  // the others are left to `System`
  }
  void progress() override {
    ++calls_for_progress_;
  }
  bool needed() const override {
    return halo_->needed();
  }
  void sum(double* values, int count) override {
    halo_->sum(values, count);
  }

  static constexpr char kSpoilt = static_cast<char>(0xFF);

  std::unique_ptr<Evaluator> evaluator_;
  const System& system_;
  NeighborList list_;
  std::vector<int> order_;
  Halo* halo_ = nullptr;
  Bytes sent_, ghosts_;
  int early_starts_ = 0;
  int calls_for_progress_ = 0;
};

class SplitList : public EngineTest {
 protected:
  /// Periodic along x alone, so that only its ends have ghosts. One atom in five is unseen.
  Structure rod() const {
    const bool is_slow = backend().settings.kernels == Kernels::reference;
    Structure rod =
        disordered(is_slow ? std::array{8, 1, 2} : std::array{24, 3, 3}, shape().elements, 3);
    rod.element_of_type.push_back(-1);
    for (std::size_t k = 0; k < rod.x.size(); k += 5) rod.type[k] = shape().elements;
    for (const int axis : {1, 2}) {
      rod.box[axis] += 4 * range();
      for (Point& x : rod.x) x[axis] += 2 * range();
    }
    return rod;
  }

  /// A step with the centroid virial may leave the list whole, so one without it follows.
  void expect_results(System& system, Splitter& splitter, Result expected, double tolerance) const {
    Query query = everything(model());
    expect_close(system.evaluate(splitter, query), expected, tolerance);
    query.centroid_virial = false;
    expected.centroid_virial.clear();
    // A GPU goes through all its tactics in the first half of their trial.
    const hipnn::OverlapTrial trial(hipnn::tactics_to_try(2, backend().settings));
    const int steps = is_on_gpu() ? trial.steps() / 2 : 1;
    for (int step = 0; step < steps; ++step) {
      expect_close(system.evaluate(splitter, query), expected, tolerance);
    }
  }

  static bool is_on_gpu() { return backend().settings.device == Device::cuda; }
};

TEST_P(SplitList, GivesTheResultsOfTheWholeList) {
  const Result expected = evaluate(rod());
  for (const Folding folding : {Folding::none, Folding::all}) {
    System system(rod(), range(), folding);
    Splitter splitter(make_evaluator(), system);
    splitter.set_list(system.list());
    EXPECT_LT(splitter.boundary(), system.list().owned);
    EXPECT_EQ(splitter.boundary() == 0, folding == Folding::all);
    expect_results(system, splitter, expected, kDoubleTolerance);
    EXPECT_GT(splitter.early_starts(), 0);
    if (is_on_gpu() || backend().settings.kernels == Kernels::reference) continue;
    EXPECT_GT(splitter.calls_for_progress(), 0);
  }
}

TEST_P(SplitList, MayHaveNoInterior) {
  System system(small_structure(), range(), Folding::none);
  Splitter splitter(make_evaluator(Precision::mixed), system);
  splitter.set_list(system.list());
  EXPECT_EQ(splitter.boundary(), system.list().owned);
  expect_results(system, splitter, evaluate(small_structure()), kMixedTolerance);
}

/// From some thousand atoms on, a GPU leaves out the rows of Q that no edge reaches, and centres
/// share a warp.
TEST_P(SplitList, MayBeLarge) {
  if (!is_on_gpu()) GTEST_SKIP() << "the host takes a large system as a small one";
  const Structure thick = disordered({48, 12, 12}, shape().elements, 3);
  System system(thick, range(), Folding::y_and_z);
  Splitter splitter(make_evaluator(Precision::mixed), system);
  splitter.set_list(system.list());
  ASSERT_GE(system.list().owned - splitter.boundary(), 4096);
  expect_results(system, splitter, evaluate(thick), kMixedTolerance);
}

/// The budget rises from the least that the error names, so the first chunks are the smallest.
TEST_P(SplitList, WorksInChunks) {
  if (is_on_gpu()) GTEST_SKIP() << "a GPU does not split its chunks";
  const Result expected = evaluate(rod());
  System system(rod(), range(), Folding::none);
  const auto evaluate_within = [&](std::size_t budget) {
    Splitter splitter(make_evaluator(Precision::float64, budget), system);
    splitter.set_list(system.list());
    expect_results(system, splitter, expected, kDoubleTolerance);
    EXPECT_LE(splitter.memory_bytes(), budget);
  };
  std::size_t least = 0;
  try {
    evaluate_within(1);
  } catch (const Error& error) {
    least = std::stoull(std::strstr(error.what(), "need ") + std::strlen("need "));
  }
  ASSERT_GT(least, 0U);
  for (const double share : {1.0, 1.2, 1.4}) {
    evaluate_within(static_cast<std::size_t>(share * static_cast<double>(least)));
  }
}

std::vector<EngineTest::ParamType> split_cases() {
  std::vector<Case> cases = small_cases();
  for (const Case& model : all_cases()) {
    // The widths go backward by sender, in waves and without.
    for (const char* name : {"ts2_one_block", "ts2_32", "ts2_64", "ts2_short_second_block",
                             "hop_l2_52_no_group_norm"}) {
      if (model.name == name) cases.push_back(model);
    }
  }
  std::vector<EngineTest::ParamType> pairs;
  for (const Backend& backend : all_backends()) {
    if (!backend.simd.empty()) continue;
    for (const Case& model : cases) pairs.emplace_back(backend, model);
  }
  return pairs;
}

INSTANTIATE_TEST_SUITE_P(Hipnn, SplitList, ::testing::ValuesIn(split_cases()), EngineTest::name);

/// Leaves NaN in the rows of ghosts that no owned atom has within `reach`.
class Spoiler final : public Evaluator, private NoHalo {
 public:
  Spoiler(std::unique_ptr<Evaluator> evaluator, double reach)
      : evaluator_(std::move(evaluator)), reach_(reach) {}

  void set_list(const NeighborList& list) override { evaluator_->set_list(list_ = list); }
  std::size_t memory_bytes() const override { return evaluator_->memory_bytes(); }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    halo_ = &halo;
    is_far_.assign(list_.rows, true);
    for (int atom = 0; atom < list_.owned; ++atom) {
      for (int slot = 0; slot < list_.count[atom]; ++slot) {
        const Vec3<double> d = atoms.separation(atom, list_.neighbor(atom, slot));
        if (dot(d, d) < reach_ * reach_) is_far_[list_.row(list_.neighbor(atom, slot))] = false;
      }
    }
    return evaluator_->evaluate(atoms, *this, request);
  }

 private:
  bool needed() const override { return true; }
  void reverse(const Rows& rows) override { halo_->reverse(rows); }
  void forward(const Rows& rows) override {
    halo_->forward(rows);
    for (int row = list_.owned; row < list_.rows; ++row) {
      char* const values = static_cast<char*>(rows.data) + row * rows.row_bytes();
      if (is_far_[row]) std::memset(values, 0xFF, rows.row_bytes());
    }
  }

  std::unique_ptr<Evaluator> evaluator_;
  double reach_;
  NeighborList list_;
  Halo* halo_ = nullptr;
  std::vector<bool> is_far_;
};

/// The widths go backward by centre, by sender in waves, and without waves.
TEST(CpuKernels, ReadNoGhostBeyondTheirBlocksCutoff) {
  for (const int width : {10, 32, 64}) {
    for (const int l_max : {0, 2}) {
      for (const double later_cutoff : {4.0, 2.8}) {
        Shape shape;
        shape.widths = {width, width};
        shape.l_max = l_max;
        shape.later_cutoff = later_cutoff;
        const std::unique_ptr<Model> model = hipnn::make_model(seeded_parameters(shape, 1));
        Settings settings;
        settings.precision = Precision::float64;
        System system(disordered({3, 3, 3}, shape.elements, 5), 4.5, Folding::none);
        Spoiler spoiler(model->make_evaluator(settings), later_cutoff);
        spoiler.set_list(system.list());
        settings.kernels = Kernels::reference;
        const std::unique_ptr<Evaluator> reference = model->make_evaluator(settings);
        reference->set_list(system.list());
        const Query query{false, Request::kMean, {}};
        expect_close(system.evaluate(spoiler, query), system.evaluate(*reference, query),
                     kDoubleTolerance);
      }
    }
  }
}

}  // namespace
}  // namespace halo::test
