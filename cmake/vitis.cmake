# The functions of REP-2008's ament_vitis, with its keywords.

cmake_policy(VERSION 3.19)

# vitis_acceleration_kernel(NAME name FILE file [INCLUDE folder...] [TYPE sw_emu|hw_emu|hw...] [CONFIG file]
#                           [CLOCK hz:kernel] [DTSI file] [SHELLJSON file] [LINK] [PACKAGE])
# It also takes ENTRY, DEFINES, OPTIONS and IMPLEMENTS.
function(vitis_acceleration_kernel)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "LINK;PACKAGE"
    "NAME;FILE;ENTRY;IMPLEMENTS;CONFIG;CLOCK;DTSI;SHELLJSON" "INCLUDE;DEFINES;OPTIONS;TYPE")
  if(ARG_PACKAGE)  # only a linked kernel can be packaged
    set(ARG_LINK TRUE)
  endif()
  _accel_ros_quote(name "${ARG_NAME}")
  set(linking "link: ${ARG_LINK}, package: ${ARG_PACKAGE}, xclbin: ${name}")
  _accel_ros_file_setting(linking dtsi DTSI)
  _accel_ros_file_setting(linking shell_json SHELLJSON)
  # vitis_link_kernel may yet replace these settings, so the manifest has only their name for now.
  set_property(GLOBAL PROPERTY "ACCEL_ROS_LINKING_${ARG_NAME}" "${linking}")
  set(settings "<ACCEL_ROS_LINKING_${ARG_NAME}>")
  _accel_ros_file_setting(settings config CONFIG)
  if(DEFINED ARG_CLOCK)
    _accel_ros_quote(clock "${ARG_CLOCK}")
    string(APPEND settings ", clock: ${clock}")
  endif()
  _accel_ros_quote(types ${ARG_TYPE})
  set(ARG_ONLY vitis)
  _accel_ros_declare(", firmware: {vitis: {targets: [${types}], settings: {${settings}}}}")
endfunction()

# vitis_link_kernel(OUTPUT name KERNELS kernel... [CONFIG file] [DTSI file] [SHELLJSON file] [PACKAGE])
# Links kernels that vitis_acceleration_kernel has declared into one xclbin.
function(vitis_link_kernel)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "PACKAGE" "OUTPUT;CONFIG;DTSI;SHELLJSON" "KERNELS")
  _accel_ros_require(vitis_link_kernel OUTPUT KERNELS)
  _accel_ros_quote(output "${ARG_OUTPUT}")
  set(linking "link: TRUE, package: ${ARG_PACKAGE}, xclbin: ${output}")
  _accel_ros_file_setting(linking link_config CONFIG)
  _accel_ros_file_setting(linking dtsi DTSI)
  _accel_ros_file_setting(linking shell_json SHELLJSON)
  foreach(kernel IN LISTS ARG_KERNELS)
    get_property(is_declared GLOBAL PROPERTY "ACCEL_ROS_LINKING_${kernel}" SET)
    get_property(earlier GLOBAL PROPERTY "ACCEL_ROS_XCLBIN_${kernel}")
    if(NOT is_declared)
      message(FATAL_ERROR "vitis_link_kernel: no vitis_acceleration_kernel before it has the NAME ${kernel}")
    elseif(earlier)
      message(FATAL_ERROR "vitis_link_kernel: ${kernel} is already in ${earlier}. For a second xclbin, "
        "declare it again with another NAME and ENTRY ${kernel}.")
    endif()
    set_property(GLOBAL PROPERTY "ACCEL_ROS_LINKING_${kernel}" "${linking}")
    set_property(GLOBAL PROPERTY "ACCEL_ROS_XCLBIN_${kernel}" "${ARG_OUTPUT}.xclbin")
  endforeach()
endfunction()

# vitis_hls_generate_tcl(PROJECT name TOPFUNCTION function SRC file... [HEADERS folder...] [TESTBENCH file]
#                        CLOCK nanoseconds... [PART part] [SYNTHESIS] [RTLSIMULATION] [RTLIMPLEMENTATION])
# Writes name.tcl in the build folder: a script for Vitis HLS, with a solution for each clock period.
function(vitis_hls_generate_tcl)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "SYNTHESIS;RTLSIMULATION;RTLIMPLEMENTATION"
    "PROJECT;TOPFUNCTION;TESTBENCH;PART" "SRC;HEADERS;CLOCK")
  _accel_ros_require(vitis_hls_generate_tcl PROJECT TOPFUNCTION SRC CLOCK)
  if(NOT DEFINED ARG_PART)
    set(ARG_PART xck26-sfvc784-2LV-c)  # the KV260's
  endif()
  set(flags "")
  foreach(folder IN LISTS ARG_HEADERS)
    get_filename_component(folder "${folder}" ABSOLUTE)
    string(APPEND flags " -I${folder}")
  endforeach()
  string(STRIP "${flags}" flags)

  set(script "open_project -reset ${ARG_PROJECT}\nset_top ${ARG_TOPFUNCTION}\n")
  foreach(file IN LISTS ARG_SRC)
    get_filename_component(file "${file}" ABSOLUTE)
    string(APPEND script "add_files {${file}} -cflags {${flags}}\n")
  endforeach()
  if(DEFINED ARG_TESTBENCH)
    get_filename_component(file "${ARG_TESTBENCH}" ABSOLUTE)
    string(APPEND script "add_files -tb {${file}} -cflags {${flags}}\n")
  endif()
  foreach(period IN LISTS ARG_CLOCK)
    string(APPEND script "\nopen_solution -flow_target vitis solution_${period}ns\n"
      "set_part {${ARG_PART}}\ncreate_clock -period ${period}\n")
    if(DEFINED ARG_TESTBENCH)
      string(APPEND script "csim_design\n")
    endif()
    if(ARG_SYNTHESIS OR ARG_RTLSIMULATION OR ARG_RTLIMPLEMENTATION)  # the last two start from its result
      string(APPEND script "csynth_design\n")
    endif()
    if(ARG_RTLSIMULATION)
      string(APPEND script "cosim_design -rtl verilog\n")
    endif()
    if(ARG_RTLIMPLEMENTATION)
      string(APPEND script "export_design -flow impl\n")
    endif()
  endforeach()
  file(WRITE "${CMAKE_BINARY_DIR}/${ARG_PROJECT}.tcl" "${script}\nexit\n")
endfunction()

# Appends ", key: path" to the variable named `result`, if the caller was given `keyword`.
function(_accel_ros_file_setting result key keyword)
  if(DEFINED ARG_${keyword})
    _accel_ros_stage(path "${ARG_${keyword}}")
    set(${result} "${${result}}, ${key}: ${path}" PARENT_SCOPE)
  endif()
endfunction()

# Stops unless the caller, `function`, was given the other arguments as keywords, and nothing unknown.
function(_accel_ros_require function)
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}: unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  foreach(keyword IN LISTS ARGN)
    if(NOT DEFINED ARG_${keyword})
      message(FATAL_ERROR "${function} needs ${keyword}")
    endif()
  endforeach()
endfunction()
