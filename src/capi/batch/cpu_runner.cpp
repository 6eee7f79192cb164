#include "capi/batch/runner.h"
#include "core/parallel.h"

namespace halo::batch {
namespace {

class CpuRunner final : public Runner {
 public:
  explicit CpuRunner(int threads) : threads_(threads) {}

  void enter(const std::function<void()>& work) const override { work(); }
  const Memory& memory() const override { return kHostMemory; }

  void run(Pass pass, const View& view) const override {
    // One thread bins, so that the order of a list, and with it every rounding, can be repeated.
    const int threads = pass == Pass::bin_atoms ? 1 : threads_;
    for_each_part({0, items_of(pass, view)}, threads, [&](int /*part*/, Range items) {
      for (int item = items.begin; item < items.end; ++item) run_item(pass, view, item);
    });
  }

 private:
  int threads_;
};

}  // namespace

std::unique_ptr<Runner> make_cpu_runner(const Settings& settings) {
  return std::make_unique<CpuRunner>(settings.threads);
}

}  // namespace halo::batch
