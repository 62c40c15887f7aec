#pragma once

#include <string>

#include "accel_ros/device.hpp"

namespace accel_ros::detail {

/// Whether the device is among those that the selector names.
bool is_selected_by(const std::string& selector, const Device& device);

}  // namespace accel_ros::detail
