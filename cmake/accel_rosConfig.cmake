# find_package(accel_ros) gives acceleration_kernel(), the C++ library accel_ros::runtime, and REP-2008's
# Vitis functions and variables.
#
# ACCEL_ROS_FIRMWARE lists the firmware to build for. colcon sets it; without colcon, you may.

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "accel_ros needs CMake 3.19 or later")
endif()

# Packages also ask `if(DEFINED ROS_VITIS)`, so a variable that is not true stays unset.
if(ACCEL_ROS_FIRMWARE)
  set(ROS_ACCELERATION TRUE)
endif()
if("vitis" IN_LIST ACCEL_ROS_BACKENDS OR "kv260" IN_LIST ACCEL_ROS_FIRMWARE)
  set(ROS_VITIS TRUE)
endif()

if(NOT COMMAND acceleration_kernel)
  include("${CMAKE_CURRENT_LIST_DIR}/acceleration_kernel.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/vitis.cmake")
  cmake_language(DEFER DIRECTORY "${PROJECT_SOURCE_DIR}" CALL _accel_ros_finish)
endif()

if(CMAKE_CXX_COMPILER_LOADED AND NOT TARGET accel_ros::runtime)
  include("${CMAKE_CURRENT_LIST_DIR}/runtime.cmake")
endif()
