// What PoCL needs of the process that loads it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bindings.hpp"

namespace accel_ros::detail {

/// While it lives, the environment has the settings that PoCL reads when it starts.
class PoclSettings {
 public:
  PoclSettings();
  PoclSettings(const PoclSettings&) = delete;
  ~PoclSettings();

 private:
  // The settings describe this process alone, so its children must not inherit them.
  std::map<std::string, std::string> afterwards_;
};

/// The drivers that pip put beside pyopencl, which the system's loader does not know.
std::vector<cl::Platform> platforms_of_wheels();

/// Makes PoCL 3 compile for the instructions that this processor has. accel_ros/runtime/opencl/pocl.py has
/// the reasons. It does nothing for any other driver.
void choose_processor(const cl::Device& device);

}  // namespace accel_ros::detail
