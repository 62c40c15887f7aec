// The OpenCL objects beneath ours, for host code that you already have.
//
// Each belongs to the object that it came from: retain it to keep it longer. The queue runs in order, so
// your commands and ours need no events between them. These throw an InputError on a CUDA device.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl.h>

#include "accel_ros/runtime.hpp"

namespace accel_ros::opencl {

cl_device_id device(const Runtime& runtime);
cl_context context(const Runtime& runtime);
cl_command_queue queue(const Runtime& runtime);
cl_mem memory(const Buffer& buffer);
/// Our own launches use another object, so the arguments that you set on this one stay set.
cl_kernel kernel(const Kernel& kernel);

}  // namespace accel_ros::opencl
