# Stands in for REP-2008's ament_vitis. Our colcon extension points CMake here when the real one is absent.

include("${CMAKE_CURRENT_LIST_DIR}/../accel_rosConfig.cmake")
