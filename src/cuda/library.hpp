// Calls NVIDIA's driver, libcuda, and explains its failures. It is opened at run time, so that the library
// builds with no toolkit and runs with no GPU.
#pragma once

#include <string>

#include "accel_ros/error.hpp"

namespace accel_ros::detail::cuda {

struct Failure : DeviceError {
  Failure(const std::string& what, int code);
  int status;
};

/// The status of cuInit, or -1 where there is no driver.
int start();

void* symbol(const char* function);

/// The arguments must have the very types that the function takes, since no header converts them.
template <typename... Arguments>
int unchecked(const char* function, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(symbol(function))(arguments...);
}

template <typename... Arguments>
void call(const char* function, Arguments... arguments) {
  if (int status = unchecked(function, arguments...))
    throw Failure(std::string(function) + " failed", status);
}

/// What a function leaves in its first argument.
template <typename Result = void*, typename... Arguments>
Result result_of(const char* function, Arguments... arguments) {
  Result result{};
  call(function, &result, arguments...);
  return result;
}

/// The newest CUDA that the driver supports, such as "12.6".
std::string version();

/// Makes a context current on this thread while it lives, and then leaves the thread as it found it.
class Current {
 public:
  explicit Current(void* context) { unchecked("cuCtxPushCurrent_v2", context); }
  Current(const Current&) = delete;
  ~Current() { unchecked("cuCtxPopCurrent_v2", nullptr); }
};

}  // namespace accel_ros::detail::cuda
