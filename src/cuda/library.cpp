#include "library.hpp"

#include <dlfcn.h>

#include "../text.hpp"

namespace accel_ros::detail::cuda {

namespace {

void* loaded() {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  return library;
}

std::string explained(int status) {
  const char* known = nullptr;
  unchecked("cuGetErrorName", status, &known);
  const std::string name = known ? known : text("error ", status);
  const std::string ruined = ". CUDA cannot recover from that, so the process must end";
  if (status == 2) return text("the device is out of memory (", name, ")");
  if (status == 214) return text("the GPU's memory has an uncorrectable error", ruined, " (", name, ")");
  if (status == 700) {
    return text("a kernel made an illegal memory access", ruined, "; `accel-ros check` finds the line (",
                name, ")");
  }
  if (status == 702 || (status >= 710 && status <= 719))
    return text("a kernel failed", ruined, " (", name, ")");
  return name;
}

}  // namespace

Failure::Failure(const std::string& what, int code)
    : DeviceError(what + ": " + explained(code)), status(code) {}

int start() {
  static const int status = loaded() ? unchecked("cuInit", 0u) : -1;
  return status;
}

void* symbol(const char* function) {
  void* address = dlsym(loaded(), function);
  if (!address) throw DeviceError(text("the CUDA driver is too old: it has no ", function));
  return address;
}

std::string version() {
  int encoded = result_of<int>("cuDriverGetVersion");
  return text(encoded / 1000, ".", encoded % 1000 / 10);
}

}  // namespace accel_ros::detail::cuda
