# The target accel_ros::runtime. A wheel cannot bring a binary for every compiler and sanitiser, so each
# package that links the library compiles it. Other packages never do, and need none of its dependencies.

get_filename_component(_accel_ros_root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
find_package(nlohmann_json QUIET)  # where one of these is missing, the source names what to install
find_package(OpenCL QUIET)
find_package(OpenSSL QUIET)
find_program(ACCEL_ROS_COMMAND accel-ros HINTS "${_accel_ros_root}/../../bin" NO_CMAKE_FIND_ROOT_PATH)

file(GLOB_RECURSE _accel_ros_sources "${_accel_ros_root}/src/*.cpp")
add_library(_accel_ros_runtime STATIC EXCLUDE_FROM_ALL ${_accel_ros_sources})
# In one piece, the JSON and OpenCL headers are compiled once. The host does little, so -O1 serves.
set_target_properties(_accel_ros_runtime PROPERTIES
  OUTPUT_NAME accel_ros_runtime POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_accel_ros_runtime PRIVATE "$<$<CONFIG:,Release,RelWithDebInfo>:-O1>")
target_compile_features(_accel_ros_runtime PUBLIC cxx_std_17)
target_include_directories(_accel_ros_runtime PUBLIC "${_accel_ros_root}/include")
target_link_libraries(_accel_ros_runtime
  PUBLIC $<TARGET_NAME_IF_EXISTS:OpenCL::OpenCL> -pthread
  PRIVATE $<TARGET_NAME_IF_EXISTS:nlohmann_json::nlohmann_json> $<TARGET_NAME_IF_EXISTS:OpenSSL::Crypto>
          ${CMAKE_DL_LIBS})
# A driver cannot be unloaded, so neither can a plug-in that has started one.
target_link_options(_accel_ros_runtime INTERFACE "LINKER:-z,nodelete")
if(ACCEL_ROS_COMMAND)
  target_compile_definitions(_accel_ros_runtime PRIVATE "ACCEL_ROS_COMMAND=\"${ACCEL_ROS_COMMAND}\"")
endif()

# An imported target, so that a package can export one of its own that links it.
add_library(accel_ros::runtime INTERFACE IMPORTED GLOBAL)
target_link_libraries(accel_ros::runtime INTERFACE _accel_ros_runtime)
