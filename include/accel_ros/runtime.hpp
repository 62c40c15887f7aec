// The runtime: what a program holds to use one device.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accel_ros/array.hpp"
#include "accel_ros/device.hpp"
#include "accel_ros/image.hpp"
#include "accel_ros/kernel.hpp"
#include "accel_ros/pipeline.hpp"

namespace accel_ros {

struct RuntimeOptions {
  /// Starts no compiler and no Python: kernels must have artefacts, and pipelines stored plans.
  bool strict = false;
  /// Bytes of idle memory to keep. By default a quarter of the device's, and at most 2 GiB.
  std::optional<std::size_t> pool_cap{};
};

/// One device, with its queue, buffer pool and kernels. Copies share them, and threads may too.
/// Arrays, kernels and pipelines keep the device open, so they may outlive the runtime.
class Runtime {
 public:
  explicit Runtime(const std::string& selector = "", const RuntimeOptions& options = {});
  explicit Runtime(const Device& device, const RuntimeOptions& options = {});

  const Device& device() const;

  /// The declared kernel `package/name`, or another entry point of its file.
  Kernel kernel(const std::string& name, const std::string& entry = "") const;

  /// A manifest's `package/name`, a pipeline's file, or a plan's. `camera` is the first input's calibration.
  Pipeline pipeline(const std::string& name, std::optional<Calibration> camera = {}) const;

  Buffer allocate(std::size_t count, std::size_t element_size = 1) const;

  template <typename T>
  Array<T> empty(std::size_t count) const {
    return Array<T>(allocate(count, sizeof(T)));
  }

  template <typename T>
  Array<T> zeros(std::size_t count) const {
    Array<T> array = empty<T>(count);
    fill_with_zeros(array);
    return array;
  }

  /// Into memory that a GPU caches, which suits maps and weights.
  template <typename T>
  Array<T> upload(const T* values, std::size_t count) const {
    return Array<T>(uploaded(values, count, sizeof(T)));
  }

  template <typename T>
  Array<T> upload(const std::vector<T>& values) const {
    return upload(values.data(), values.size());
  }

  DeviceImage upload(const ImageView& image) const;

  /// Waits for all queued work.
  void finish() const;

  const detail::Context& context() const { return *context_; }

 private:
  Buffer uploaded(const void* values, std::size_t count, std::size_t element_size) const;
  void fill_with_zeros(const Buffer& buffer) const;

  std::shared_ptr<detail::Context> context_;
};

}  // namespace accel_ros
