// Turns a range into CUDA's grids. accel_ros/compilers/cuda_abi.py explains what a launch passes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "../driver.hpp"

namespace accel_ros::detail::cuda {

using Axes = std::array<std::uint32_t, 3>;

struct Function {
  Handle module;
  void* handle;
  std::uint32_t max_group_size;
};

/// CUDA_KERNEL_NODE_PARAMS_v1
struct Launch {
  void* function;
  Axes grid;
  Axes block;
  unsigned shared;  // bytes
  const void** parameters;
  void** extra = nullptr;
};

/// Hands each grid of the range to `queue`, and explains the status that it returns.
void launch(const Device& device, void* function, const Entry& entry, const std::vector<Value>& values,
            const Range& range, const std::function<int(const Launch&)>& queue);

}  // namespace accel_ros::detail::cuda
