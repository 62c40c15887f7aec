cmake_minimum_required(VERSION 3.19)
project(vignette_cpp)

foreach(package ament_cmake accel_ros rclcpp rclcpp_components sensor_msgs)
  find_package(${package} REQUIRED)
endforeach()

acceleration_kernel(NAME brighten FILE kernels/brighten.cl)

add_library(${PROJECT_NAME} SHARED src/vignette_node.cpp)
target_link_libraries(${PROJECT_NAME} PRIVATE
  accel_ros::runtime rclcpp::rclcpp rclcpp_components::component ${sensor_msgs_TARGETS})
rclcpp_components_register_nodes(${PROJECT_NAME} vignette_cpp::VignetteNode)

install(TARGETS ${PROJECT_NAME} DESTINATION lib)
install(DIRECTORY launch DESTINATION share/${PROJECT_NAME})

ament_package()
