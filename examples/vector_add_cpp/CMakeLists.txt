cmake_minimum_required(VERSION 3.19)
project(vector_add_cpp CXX)

find_package(ament_cmake REQUIRED)
find_package(ament_index_cpp REQUIRED)
find_package(accel_ros REQUIRED)
find_package(OpenCL REQUIRED)
find_package(OpenSSL REQUIRED)

acceleration_kernel(NAME vadd FILE kernels/vadd.cl)

add_executable(vadd src/vadd.cpp)
target_compile_features(vadd PRIVATE cxx_std_17)
target_link_libraries(vadd ament_index_cpp::ament_index_cpp OpenCL::OpenCL OpenSSL::Crypto)
install(TARGETS vadd DESTINATION lib/${PROJECT_NAME})

ament_package()
