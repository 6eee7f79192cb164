#pragma once

namespace halo::cuda {

/// Makes a GPU current while it lives, and then gives the caller its own GPU back.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  void* previous_context_ = nullptr;
};

}  // namespace halo::cuda
