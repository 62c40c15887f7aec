// The whole library, but for the OpenCL handles in opencl.hpp.
#pragma once

#include "accel_ros/array.hpp"
#include "accel_ros/device.hpp"
#include "accel_ros/error.hpp"
#include "accel_ros/image.hpp"
#include "accel_ros/kernel.hpp"
#include "accel_ros/pipeline.hpp"
#include "accel_ros/plan.hpp"
#include "accel_ros/runtime.hpp"
