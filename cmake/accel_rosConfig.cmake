# find_package(accel_ros) gives acceleration_kernel(), vitis_acceleration_kernel() and REP-2008's variables.
#
# ACCEL_ROS_FIRMWARE lists the firmware to build for. colcon sets it; without colcon, you may.

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "accel_ros needs CMake 3.19 or later")
endif()

set(ROS_ACCELERATION FALSE)
set(ROS_VITIS FALSE)
if(ACCEL_ROS_FIRMWARE)
  set(ROS_ACCELERATION TRUE)
endif()
if("vitis" IN_LIST ACCEL_ROS_BACKENDS OR "kv260" IN_LIST ACCEL_ROS_FIRMWARE)
  set(ROS_VITIS TRUE)
endif()

if(NOT COMMAND acceleration_kernel)
  include("${CMAKE_CURRENT_LIST_DIR}/acceleration_kernel.cmake")
  cmake_language(DEFER DIRECTORY "${PROJECT_SOURCE_DIR}" CALL _accel_ros_finish)
endif()
