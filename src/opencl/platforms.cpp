// Starts the OpenCL drivers and describes their devices, as accel_ros/runtime/opencl/platforms.py does.
#include <cstdio>
#include <map>

#include "../driver.hpp"
#include "../machine.hpp"
#include "../text.hpp"
#include "pocl.hpp"

namespace accel_ros::detail {

namespace {

constexpr cl_device_info kUuid = 0x106A;
constexpr cl_device_info kPciBusInfo = 0x410F;
constexpr cl_device_info kIntelIpVersion = 0x4250;

/// Zeros if the driver does not answer.
template <typename T>
T optional_info(const cl::Device& device, cl_device_info name) {
  T value{};
  clGetDeviceInfo(device(), name, sizeof value, &value, nullptr);
  return value;
}

/// Without the zeros that some drivers pad their answers with.
std::string up_to_zero(const std::string& answer) {
  return answer.c_str();
}

std::string why_unfit(const cl::Device& device) {
  std::string version = device.getInfo<CL_DEVICE_VERSION>();
  if (!device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() || starts_with(version, "OpenCL 1.0")) {
    return "it has no compiler, so it runs only artefacts that were built for it";
  }
  if (starts_with(version, "OpenCL 1.1")) return "it offers OpenCL 1.1, and kernels need 1.2";
  return "";
}

std::string fingerprint_of(const cl::Device& handle, const cl::Platform& platform, const Device& device) {
  std::vector<std::string> identity{device.name, trimmed(up_to_zero(platform.getInfo<CL_PLATFORM_NAME>())),
                                    up_to_zero(platform.getInfo<CL_PLATFORM_VERSION>()),
                                    up_to_zero(handle.getInfo<CL_DRIVER_VERSION>()), architecture()};
  // Drivers give different processors one name, yet compile for the instructions of this one.
  for (const std::string& flag : cpu_flags()) {
    for (const char* family :
         {"sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "gfni", "asimd", "sve", "i8mm"}) {
      if (device.type == "cpu" && starts_with(flag, family)) identity.push_back(flag);
    }
  }
  return sha256(join(identity, "\n")).substr(0, 16);
}

Device describe(const cl::Device& handle, const cl::Platform& platform) {
  const std::string extensions = " " + up_to_zero(handle.getInfo<CL_DEVICE_EXTENSIONS>()) + " ";
  auto has = [&](const std::string& extension) { return contains(extensions, " " + extension + " "); };
  Device device;
  device.api = "opencl";
  device.handle = handle();
  device.name = trimmed(up_to_zero(handle.getInfo<CL_DEVICE_NAME>()));
  device.platform = trimmed(up_to_zero(platform.getInfo<CL_PLATFORM_NAME>()));
  if (device.platform == "Portable Computing Language") device.platform = "PoCL";
  device.type = "accelerator";
  if (handle.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) device.type = "gpu";
  if (handle.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) device.type = "cpu";
  for (const char* word : {"oclgrind", "emulation", "emulator", "simulator"}) {
    device.simulated |= contains(lower(device.str()), word);
  }
  if (has("cl_khr_device_uuid")) {
    device.uuid = hexadecimal(optional_info<std::array<unsigned char, 16>>(handle, kUuid).data(), 16);
  }
  if (has("cl_khr_pci_bus_info")) {
    auto [domain, bus, slot, function] = optional_info<std::array<cl_uint, 4>>(handle, kPciBusInfo);
    char address[40];
    std::snprintf(address, sizeof address, "%04x:%02x:%02x.%x", domain, bus, slot, function);
    device.pci = address;
  }
  if (has("cl_intel_device_attribute_query")) {
    auto version = optional_info<cl_uint>(handle, kIntelIpVersion);
    device.architecture = text(version >> 22, ".", version >> 14 & 0xFF, ".", version & 0x3F);
  }
  device.fingerprint = fingerprint_of(handle, platform, device);
  device.unfit = why_unfit(handle);
  bool is_unified = optional_info<cl_bool>(handle, CL_DEVICE_HOST_UNIFIED_MEMORY);
  device.shares_host_memory = !device.simulated && (device.type == "cpu" || is_unified);
  device.takes_spirv = has("cl_khr_il_program");
  device.compute_units = handle.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>();
  device.memory = handle.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>();
  device.max_allocation = handle.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>();
  device.local_memory = handle.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>();
  return device;
}

}  // namespace

std::vector<Device> opencl_devices() {
  PoclSettings settings;
  std::vector<cl::Platform> platforms;
  try {
    cl::Platform::get(&platforms);
  } catch (const cl::Error&) {  // the loader reports "no platform" as an error
  }
  for (const cl::Platform& platform : platforms_of_wheels()) platforms.push_back(platform);
  std::vector<Device> found;
  std::map<std::string, const cl::Platform*> first_listings;
  for (const cl::Platform& platform : platforms) {
    try {
      std::vector<cl::Device> handles;
      platform.getDevices(CL_DEVICE_TYPE_ALL, &handles);
      for (const cl::Device& handle : handles) {
        choose_processor(handle);
        Device device = describe(handle, platform);
        // A driver that is registered twice lists its devices twice; twins within one platform are real.
        auto first = first_listings.emplace(device.fingerprint + device.uuid + device.pci, &platform).first;
        if (first->second == &platform) found.push_back(device);
      }
    } catch (const cl::Error&) {  // and so does a driver with no hardware
    }
  }
  return found;
}

}  // namespace accel_ros::detail
