// Describes the GPUs that the CUDA driver lists, as accel_ros/runtime/cuda/gpus.py does.
#include <cstdio>

#include "../driver.hpp"
#include "../machine.hpp"
#include "../text.hpp"
#include "library.hpp"

namespace accel_ros::detail {

namespace {

enum class Attribute {
  shared_memory = 8,
  multiprocessors = 16,
  integrated = 18,
  pci_bus = 33,
  pci_device = 34,
  pci_domain = 50,
  major = 75,
  minor = 76
};

Device describe_gpu(int handle) {
  auto attribute = [&](Attribute which) {
    return cuda::result_of<int>("cuDeviceGetAttribute", which, handle);
  };
  Device device;
  device.api = "cuda";
  device.handle = reinterpret_cast<void*>(static_cast<std::intptr_t>(handle));
  device.name = cuda::result_of<std::array<char, 256>>("cuDeviceGetName", 255, handle).data();
  device.type = "gpu";
  device.platform = "CUDA";
  device.uuid =
      hexadecimal(cuda::result_of<std::array<unsigned char, 16>>("cuDeviceGetUuid", handle).data(), 16);
  char address[40];
  std::snprintf(address, sizeof address, "%04x:%02x:%02x.0", attribute(Attribute::pci_domain),
                attribute(Attribute::pci_bus), attribute(Attribute::pci_device));
  device.pci = address;
  device.architecture = text("sm_", attribute(Attribute::major), attribute(Attribute::minor));
  device.fingerprint =
      sha256(join({"CUDA", device.name, device.architecture, cuda::version()}, "\n")).substr(0, 16);
  device.shares_host_memory = attribute(Attribute::integrated);
  device.compute_units = attribute(Attribute::multiprocessors);
  device.memory = cuda::result_of<std::size_t>("cuDeviceTotalMem_v2", handle);
  device.max_allocation = device.memory;
  device.local_memory = attribute(Attribute::shared_memory);
  return device;
}

}  // namespace

std::vector<Device> cuda_devices() {
  std::vector<Device> found;
  const int count = cuda::start() == 0 ? cuda::result_of<int>("cuDeviceGetCount") : 0;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    found.push_back(describe_gpu(cuda::result_of<int>("cuDeviceGet", ordinal)));
  }
  return found;
}

std::string cuda_fault() {
  const int status = cuda::start();
  if (status <= 0) return "";
  std::string fault = cuda::Failure("the CUDA driver does not start", status).what();
  if (status != 100 && status != 999) return fault;
  return fault +
         ". No GPU is visible. A container needs NVIDIA's runtime, and on a Jetson its user must be in the "
         "group `video`.";
}

}  // namespace accel_ros::detail
