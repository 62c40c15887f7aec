cmake_minimum_required(VERSION 3.19)
project(probe CXX)

find_package(ament_cmake REQUIRED)
find_package(accel_ros REQUIRED)

acceleration_kernel(NAME kinds FILE kernels/kinds.cl ENTRY add)

add_executable(probe probe.cpp)
target_link_libraries(probe accel_ros::runtime)
install(TARGETS probe DESTINATION bin)

ament_package()
