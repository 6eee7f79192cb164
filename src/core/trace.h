#pragma once

namespace halo {

/// Listens to the stages of a step. Stages nest. While one listens, a GPU evaluator waits for the
/// device before it ends a stage, so that host clocks measure device work.
class Trace {
 public:
  virtual ~Trace() = default;
  /// `stage` is a string literal. `layer` counts from 1, and is 0 for a stage of no layer.
  virtual void begin(const char* stage, int layer) = 0;
  virtual void end() = 0;
};

class TraceScope {
 public:
  TraceScope(Trace* trace, const char* stage, int layer = 0) : trace_(trace) {
    if (trace_ != nullptr) trace_->begin(stage, layer);
  }
  ~TraceScope() {
    if (trace_ != nullptr) trace_->end();
  }
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;

 private:
  Trace* trace_;
};

}  // namespace halo
