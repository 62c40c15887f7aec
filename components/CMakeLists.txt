cmake_minimum_required(VERSION 3.19)
project(accel_ros_components)

foreach(package ament_cmake accel_ros diagnostic_msgs rclcpp rclcpp_components sensor_msgs std_msgs stereo_msgs)
  find_package(${package} REQUIRED)
endforeach()
set(ros rclcpp::rclcpp rclcpp_components::component ${sensor_msgs_TARGETS} ${std_msgs_TARGETS})
add_compile_options(-Wall -Wextra -Wpedantic "$<$<CONFIG:>:-O1>")  # colcon sets no build type

add_library(${PROJECT_NAME} SHARED
  src/backlog.cpp
  src/flow.cpp
  src/frame.cpp
  src/image_node.cpp
  src/input.cpp
  src/output.cpp
  src/parameters.cpp
  src/pipeline_node.cpp
  src/qos.cpp
  src/stand_ins.cpp
  src/status.cpp)
# In one piece, rclcpp's templates are compiled once.
set_target_properties(${PROJECT_NAME} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(${PROJECT_NAME} PRIVATE accel_ros::runtime ${ros}
  ${diagnostic_msgs_TARGETS} ${stereo_msgs_TARGETS})
rclcpp_components_register_nodes(${PROJECT_NAME}
  accel_ros::CropDecimateNode
  accel_ros::DebayerNode
  accel_ros::PipelineNode
  accel_ros::RectifyNode
  accel_ros::ResizeNode)

add_library(accel_ros_bench SHARED bench/camera_and_sink.cpp)
target_link_libraries(accel_ros_bench PRIVATE ${ros})
rclcpp_components_register_nodes(accel_ros_bench accel_ros::bench::Camera accel_ros::bench::Sink)

install(TARGETS ${PROJECT_NAME} accel_ros_bench DESTINATION lib)
install(DIRECTORY launch DESTINATION share/${PROJECT_NAME})

ament_package()
