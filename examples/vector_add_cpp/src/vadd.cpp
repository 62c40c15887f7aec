// Finds a kernel's artefact through the ament index, verifies it, and runs it with plain OpenCL.

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <openssl/sha.h>

#include <CL/opencl.hpp>
#include <ament_index_cpp/get_resource.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <sstream>

using Bytes = std::vector<unsigned char>;

// Drivers crash on a damaged binary, so check it first.
Bytes read_verified(const std::string& path, const std::string& sha256) {
  std::ifstream file(path, std::ios::binary);
  Bytes bytes(std::istreambuf_iterator<char>(file), {});
  Bytes digest(SHA256_DIGEST_LENGTH);
  SHA256(bytes.data(), bytes.size(), digest.data());
  std::ostringstream hex;
  for (int byte : digest) hex << std::hex << std::setw(2) << std::setfill('0') << byte;
  if (hex.str() != sha256) throw std::runtime_error(path + " is damaged");
  return bytes;
}

// The binary of `kernel` that was built for `device`, or nothing.
Bytes find_artefact(const std::string& package, const std::string& kernel, const cl::Device& device) {
  std::string listing, prefix, line;
  ament_index_cpp::get_resource("accel_ros_artefacts", package, listing, &prefix);
  auto label = device.getInfo<CL_DEVICE_NAME>() + " " +
               cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>();
  for (std::istringstream lines(listing); std::getline(lines, line);) {
    std::string name, firmware, kind, serves, sha256, path;
    std::istringstream cells(line);
    for (auto* cell : {&name, &firmware, &kind, &serves, &sha256, &path}) std::getline(cells, *cell, '\t');
    if (name == package + "/" + kernel && kind == "native" && label.find(serves) != std::string::npos)
      return read_verified(prefix + "/" + path, sha256);
  }
  return {};
}

bool adds_correctly(const cl::Device& device, const Bytes& binary) {
  cl::Context context(device);
  cl::CommandQueue queue(context, device);
  cl::Program program(context, {device}, {binary});
  program.build();

  std::vector<float> a(4096), b(a.size(), 0.5f), sum(a.size());
  std::iota(a.begin(), a.end(), 0.0f);
  cl::Buffer on_a(queue, a.begin(), a.end(), true), on_b(queue, b.begin(), b.end(), true);
  cl::Buffer on_sum(context, CL_MEM_WRITE_ONLY, sum.size() * sizeof(float));
  cl::KernelFunctor<cl::Buffer, cl::Buffer, cl::Buffer> vadd(program, "vadd");
  vadd(cl::EnqueueArgs(queue, cl::NDRange(a.size())), on_a, on_b, on_sum);
  cl::copy(queue, on_sum, sum.begin(), sum.end());
  return std::equal(a.begin(), a.end(), sum.begin(), [](float x, float y) { return x + 0.5f == y; });
}

int main() try {
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);  // or PoCL compiles the binary again
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (auto& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (auto& device : devices) {
      Bytes binary = find_artefact("vector_add_cpp", "vadd", device);
      if (binary.empty()) continue;
      bool right = adds_correctly(device, binary);
      std::cout << "the sums on " << device.getInfo<CL_DEVICE_NAME>()
                << (right ? " are right\n" : " are wrong\n");
      return !right;
    }
  }
  throw std::runtime_error("no artefact serves a device of this machine; run `colcon build` here");
} catch (const std::exception& error) {
  std::cerr << "vadd: " << error.what() << "\n";
  return 1;
}
