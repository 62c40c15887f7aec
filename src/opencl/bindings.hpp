// The Khronos C++ bindings, as we configure them.
#pragma once

#if !__has_include(<CL/opencl.hpp>)
#error "accel_ros::runtime needs OpenCL's headers: apt install ocl-icd-opencl-dev opencl-clhpp-headers"
#endif

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 110
#define CL_HPP_TARGET_OPENCL_VERSION 300

// The bindings are inline functions whose bodies depend on those settings. In their own namespace, the
// linker cannot replace them with a program's copy that was configured otherwise.
#define cl accel_ros_cl
#include <CL/opencl.hpp>
#undef cl

namespace accel_ros::detail {
namespace cl = accel_ros_cl;
}
