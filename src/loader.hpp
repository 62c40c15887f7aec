// Finds the best installed form of a kernel for a device: a native artefact, SPIR-V, or source.
#pragma once

#include "context.hpp"

namespace accel_ros::detail {

/// The program of the declared kernel `package/name`, and its declared entry point.
std::pair<Program, std::string> load_declared(Context& context, const std::string& name);

}  // namespace accel_ros::detail
