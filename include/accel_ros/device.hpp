// The devices of this machine, and the selectors that pick one.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace accel_ros {

struct Device {
  std::string name;
  std::string type;  // "gpu", "accelerator" or "cpu"
  std::string platform;
  std::string api;   // "opencl" or "cuda"
  std::string uuid;  // 32 hexadecimal digits. This and the next two are empty if the driver does not tell.
  std::string pci;
  std::string architecture;  // CUDA's "sm_87", or Intel's IP version "12.55.8"
  std::string fingerprint;   // a native binary runs only where this is the same
  std::string unfit;         // why it cannot run our own kernels, so that only its name or type selects it
  bool simulated = false;
  bool shares_host_memory = false;
  bool takes_spirv = false;
  std::size_t compute_units = 0;
  std::size_t memory = 0;  // bytes, like the next two
  std::size_t max_allocation = 0;
  std::size_t local_memory = 0;
  void* handle = nullptr;  // the API's own

  /// Whether kernels read and write a caller's memory in place.
  bool works_in_host_memory() const { return shares_host_memory && type == "cpu"; }
  std::string str() const { return name + " (" + platform + ")"; }
};

/// Every device, the one that `auto` picks first.
const std::vector<Device>& devices();

/// The device that `selector` names, else `ACCEL_ROS_DEVICE`, else the selected firmware, else `auto`.
/// With `strict` it starts no Python, so something must have been built for that firmware.
const Device& select_device(const std::string& selector = "", bool strict = false);

}  // namespace accel_ros
