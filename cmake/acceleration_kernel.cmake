# These functions only write a manifest, so a kernel is built exactly as one from accel.yaml is.

cmake_policy(VERSION 3.19)

# The manifest lies here, among links to the package's files. An old one must not outlive its kernels.
set_property(GLOBAL PROPERTY ACCEL_ROS_STAGE "${CMAKE_BINARY_DIR}/accel_ros_stage")
file(REMOVE_RECURSE "${CMAKE_BINARY_DIR}/accel_ros_stage")

# acceleration_kernel(NAME name FILE file [ENTRY function] [INCLUDE folder...] [DEFINES NAME[=VALUE]...]
#                     [OPTIONS option...] [IMPLEMENTS package/name] [ONLY firmware...])
function(acceleration_kernel)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "NAME;FILE;ENTRY;IMPLEMENTS" "INCLUDE;DEFINES;OPTIONS;ONLY")
  _accel_ros_declare("")
endfunction()

# Adds a line to the manifest, from the caller's ARG_ variables.
function(_accel_ros_declare more)
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "acceleration kernel \"${ARG_NAME}\": unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED ARG_NAME OR NOT DEFINED ARG_FILE)
    message(FATAL_ERROR "an acceleration kernel needs NAME and FILE")
  endif()
  _accel_ros_quote(name "${ARG_NAME}")
  _accel_ros_stage(file "${ARG_FILE}")
  _accel_ros_stage(include ${ARG_INCLUDE})
  _accel_ros_quote(options ${ARG_OPTIONS})
  _accel_ros_quote(only ${ARG_ONLY})
  _accel_ros_quote(entry ${ARG_ENTRY})
  _accel_ros_quote(implements ${ARG_IMPLEMENTS})
  set(defines "")
  foreach(define IN LISTS ARG_DEFINES)
    if(NOT define MATCHES "=")
      string(APPEND define "=1")
    endif()
    string(REGEX MATCH "^([^=]*)=(.*)$" _ "${define}")
    _accel_ros_quote(key "${CMAKE_MATCH_1}")
    string(REPLACE "'" "''" value "${CMAKE_MATCH_2}")  # it may be empty, which a list would lose
    string(APPEND defines "${key}: '${value}', ")
  endforeach()
  string(CONCAT line
    "  - {name: ${name}, file: ${file}, entry: ${entry}, include: [${include}], defines: {${defines}},"
    " options: [${options}], only: [${only}], implements: ${implements}${more}}\n")
  set_property(GLOBAL APPEND_STRING PROPERTY ACCEL_ROS_KERNELS "${line}")
endfunction()

# Sets `result` to the other arguments as YAML strings, with commas between them.
function(_accel_ros_quote result)
  list(TRANSFORM ARGN REPLACE "'" "''")
  list(TRANSFORM ARGN PREPEND "'")
  list(TRANSFORM ARGN APPEND "'")
  list(JOIN ARGN ", " joined)
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()

# Sets `result` to the quoted names that the paths have in the stage.
function(_accel_ros_stage result)
  set(staged "")
  foreach(path IN LISTS ARGN)
    get_filename_component(path "${path}" ABSOLUTE)
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${path}")
    if(name MATCHES "^\\.\\.(/|$)")  # generated, or another package's: its folder is linked whole
      set(folder "${path}")
      if(NOT IS_DIRECTORY "${path}")
        get_filename_component(folder "${path}" DIRECTORY)
      endif()
      file(RELATIVE_PATH name "${folder}" "${path}")
      get_property(outside GLOBAL PROPERTY ACCEL_ROS_OUTSIDE)
      list(LENGTH outside number)
      set_property(GLOBAL APPEND PROPERTY ACCEL_ROS_OUTSIDE "${folder}")
      set(name "outside_${number}/${name}")
    endif()
    list(APPEND staged "./${name}")
  endforeach()
  _accel_ros_quote(quoted ${staged})
  set(${result} "${quoted}" PARENT_SCOPE)
endfunction()

# Runs once the package's CMakeLists.txt has been read.
function(_accel_ros_finish)
  get_property(stage GLOBAL PROPERTY ACCEL_ROS_STAGE)
  get_property(kernels GLOBAL PROPERTY ACCEL_ROS_KERNELS)
  get_property(outside GLOBAL PROPERTY ACCEL_ROS_OUTSIDE)
  string(REGEX MATCHALL "<ACCEL_ROS_LINKING_[^>]*>" placeholders "${kernels}")  # see vitis.cmake
  foreach(placeholder IN LISTS placeholders)
    string(REGEX REPLACE "[<>]" "" property "${placeholder}")
    get_property(settings GLOBAL PROPERTY "${property}")
    string(REPLACE "${placeholder}" "${settings}" kernels "${kernels}")
  endforeach()
  if(kernels)
    file(WRITE "${stage}/accel_cmake.yaml" "format: 1\nkernels:\n${kernels}")
    file(GLOB names RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/*")
    # A folder's time changes with its names, and is cheaper to check than a glob at every build.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}")
    foreach(name IN LISTS names)
      file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${name}" "${stage}/${name}" SYMBOLIC)
    endforeach()
    set(number 0)
    foreach(folder IN LISTS outside)
      file(CREATE_LINK "${folder}" "${stage}/outside_${number}" SYMBOLIC)
      math(EXPR number "${number} + 1")
    endforeach()
  endif()

  if(DEFINED ENV{ACCEL_ROS_COLCON})  # our colcon extension builds the kernels, after CMake
    return()
  endif()

  # The builder compares hashes, so running it every time tracks headers, defines and drivers alike.
  set(script "${CMAKE_BINARY_DIR}/accel_ros_kernels.cmake")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels.cmake.in" "${script}" @ONLY)
  add_custom_target(acceleration_kernels ALL COMMAND "${CMAKE_COMMAND}" -P "${script}" VERBATIM)
  install(SCRIPT "${script}")
endfunction()
