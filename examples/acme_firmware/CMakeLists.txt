cmake_minimum_required(VERSION 3.19)
project(acme_firmware NONE)

find_package(ament_cmake REQUIRED)
find_package(accel_ros REQUIRED)

ament_package()
