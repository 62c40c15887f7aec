// Does what its arguments say, in order, and prints a line for each result or error. The tests judge them.
#include <unistd.h>

#include <accel_ros/accel_ros.hpp>
#include <accel_ros/opencl.hpp>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>
#include <thread>

using namespace accel_ros;

template <typename Call>
void reporting(const Call& call) {
  try {
    call();
  } catch (const InputError& error) {
    std::cout << "InputError: " << error.what() << "\n";
  } catch (const StrictError& error) {
    std::cout << "StrictError: " << error.what() << "\n";
  } catch (const Error& error) {
    std::cout << "Error: " << error.what() << "\n";
  }
}

template <typename T>
void print(const std::vector<T>& values) {
  for (const T& value : values) std::cout << value << (&value == &values.back() ? "\n" : " ");
}

void add(const Runtime& runtime, const std::string& name) {
  Kernel kernel = runtime.kernel(name);
  auto values = runtime.upload(std::vector<int>{1, 2, 3});
  kernel({values.size()}, values, 10);
  std::cout << kernel.origin() << " ";
  print(values.download());
}

void arguments(const Runtime& runtime) {
  struct Pair {
    char tag;
    int count;
  };
  Kernel mixed = runtime.kernel("probe/kinds", "mixed");
  Kernel paired = runtime.kernel("probe/kinds", "paired");
  const auto out = runtime.zeros<float>(6);
  const auto bytes = runtime.zeros<std::uint8_t>(4);
  const Range range = Range{4}.local(2).offset(2);
  const std::vector<Argument> good{out,    0.5, 7, std::array{0, 0, 20}, Pair{'a', 100}, LocalMemory{8},
                                   nullptr};
  mixed.launch(range, good);
  print(out.download());
  const std::pair<int, Argument> bad[] = {
      {0, bytes}, {0, 3},   {0, Runtime(runtime.device()).empty<float>(6)},
      {1, out},   {2, 256}, {2, 1.0},
      {3, 1.0f},  {4, 1},   {5, LocalMemory{1u << 30}},
  };
  for (const auto& [position, argument] : bad) {
    std::vector<Argument> given = good;
    given[position] = argument;
    reporting([&] { mixed.launch(range, given); });
  }
  reporting([&] { paired({4}, bytes); });
  reporting([&] { paired({3}, bytes, bytes); });
  reporting([&] { paired(Range{4}.local(4), bytes, bytes); });
  reporting([&] { paired({-4}, bytes, bytes); });
  reporting([&] { runtime.kernel("probe/kinds", "absent"); });
  reporting([&] { runtime.empty<double>(std::size_t{1} << 62); });
}

void raw(const Runtime& runtime) {
  Kernel kernel = runtime.kernel("probe/kinds");
  auto values = runtime.zeros<int>(2);
  const cl_mem memory = opencl::memory(values);
  const int addend = 5;
  const std::size_t size = 2;
  clSetKernelArg(opencl::kernel(kernel), 0, sizeof memory, &memory);
  clSetKernelArg(opencl::kernel(kernel), 1, sizeof addend, &addend);
  kernel({1}, values, 100);
  clEnqueueNDRangeKernel(opencl::queue(runtime), opencl::kernel(kernel), 1, nullptr, &size, nullptr, 0,
                         nullptr, nullptr);
  print(values.download());
}

/// Prints each thread's count of right results.
void threads(const Runtime& runtime, const Pipeline& soften) {
  std::vector<int> right(4);
  std::vector<std::thread> running;
  for (int number = 0; number < 4; ++number) {
    running.emplace_back([&, number] {
      for (int round = 0; round < 50; ++round) {
        auto values = runtime.upload(std::vector<int>(64, round));
        runtime.kernel("probe/kinds")({values.size()}, values, number);
        std::vector<std::uint8_t> flat(64 * 48, 150 + number + round);
        right[number] += values.download() == std::vector<int>(64, round + number) &&
                         soften({flat.data(), 64, 48, 64, "mono8"}).data == flat;
      }
    });
  }
  for (std::thread& thread : running) thread.join();
  print(right);
}

/// Reads FILE, and writes each output to FILE.NAME.
void frame(const Pipeline& pipeline, std::istream& words) {
  std::string file;
  ImageView view{nullptr, 0, 0, 0, ""};
  words >> file >> view.width >> view.height >> view.step >> view.encoding >> view.big_endian;
  std::ifstream in(file, std::ios::binary);
  const std::vector<char> pixels(std::istreambuf_iterator<char>(in), {});
  view.data = pixels.data();
  view.nbytes = pixels.size();
  for (const auto& [name, output] : pipeline.run({view})) {
    std::ofstream(file + "." + name, std::ios::binary)
        .write(reinterpret_cast<const char*>(output.data.data()), output.data.size());
    std::cout << name << " ";
    if (output.port->camera) std::cout << "fx=" << output.port->camera->p[0] << " ";
    print(output.shape);
  }
}

/// Fills an array where it lies, and reads a kernel's result there.
void in_place(const Runtime& runtime) {
  const Array<int> values = runtime.empty<int>(3);
  int* const host = values.host();
  if (!host) throw InputError("the array is not shared");
  std::iota(host, host + 3, 1);
  runtime.kernel("probe/kinds")({values.size()}, values, 10);
  print(std::vector<int>(values.host(), host + 3));
}

/// The same for a pipeline, on flat images. Prints each result's last pixel.
void frames_in_place(const Runtime& runtime, const Pipeline& soften) {
  const DeviceImage image{runtime.allocate(64 * 48), {64, 48, "mono8"}};
  std::vector<int> last_pixels;
  for (int level : {150, 50, 200}) {
    std::memset(image.pixels.host(), level, image.pixels.nbytes());
    const Buffer result = soften.plan({image.format}).run({image}, {Delivery::device}).at(0).buffer;
    last_pixels.push_back(Array<std::uint8_t>(result).host()[64 * 48 - 1]);
  }
  print(last_pixels);
}

/// A GPU that is treated as a Jetson's.
Device integrated() {
  Device device = select_device("cuda");
  device.shares_host_memory = true;
  return device;
}

/// The same device, treated as one with memory of its own.
Device discrete(const std::string& selector) {
  Device device = select_device(selector);
  device.shares_host_memory = false;
  return device;
}

/// Sends large padded frames to the device and back, on two threads. Prints how many each got back whole.
void round_trips(const Runtime& runtime) {
  auto run = [&](int seed) {
    int whole = 0;
    for (int round = 0; round < 4; ++round) {
      std::vector<std::uint32_t> padded(703 * 500);
      std::iota(padded.begin(), padded.end(), (seed + round) << 20);
      const DeviceImage image = runtime.upload(ImageView{padded.data(), 701, 500, 703 * 4, "rgba8"});
      const auto back = Array<std::uint32_t>(image.pixels).download();
      bool is_whole = true;
      for (int row = 0; row < 500; ++row) {
        is_whole &= std::equal(&back[701 * row], &back[701 * row] + 701, &padded[703 * row]);
      }
      whole += is_whole;
    }
    return whole;
  };
  auto other = std::async(std::launch::async, run, 10);
  print(std::vector<int>{run(20), other.get()});
}

Calibration camera(std::istream& words) {
  Calibration camera;
  words >> camera.width >> camera.height;
  for (double& value : camera.k) words >> value;
  for (double& value : camera.r) words >> value;
  for (double& value : camera.p) words >> value;
  camera.d.assign(std::istream_iterator<double>(words), {});
  return camera;
}

/// Prints the first pixel of a flat image of 150 at once, and again when it has become `wanted`.
void until(const Pipeline& pipeline, int wanted) {
  const std::vector<std::uint8_t> flat(64 * 48, 150);
  auto first_pixel = [&]() -> int { return pipeline({flat.data(), 64, 48, 64, "mono8"}).data[0]; };
  std::cout << first_pixel() << " ";
  while (first_pixel() != wanted) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::cout << wanted << "\n";
}

/// Plays another thread's getenv, which is half-way through the environment when the drivers start.
void environment() {
  setenv("MOVES_THE_LIST_TO_THE_HEAP", "1", 1);
  char** const list = environ;
  std::vector<char*> entries;
  for (char** entry = list; *entry; ++entry) entries.push_back(*entry);
  devices();
  std::cout << (std::equal(entries.begin(), entries.end(), list) ? "whole" : "changed");
  for (const char* name :
       {"MOVES_THE_LIST_TO_THE_HEAP", "POCL_WORK_GROUP_SPECIALIZATION", "POCL_CACHE_DIR"}) {
    std::cout << " " << (std::getenv(name) ? std::getenv(name) : "unset");
  }
  std::cout << "\n";
}

int main(int count, char** steps) {
  WarningHandler warnings([](const std::string& message) { std::cout << "warning: " << message << "\n"; });
  std::optional<Runtime> runtime;
  std::optional<Pipeline> pipeline;
  for (int i = 1; i < count; ++i) {
    std::istringstream words(steps[i]);
    auto word = [&] {
      std::string next;
      words >> next;
      return next;
    };
    const std::string verb = word();
    reporting([&] {
      if (verb == "select") std::cout << select_device(word()).fingerprint + "\n";
      if (verb == "open") runtime.emplace(word());
      if (verb == "strict") runtime.emplace(word(), RuntimeOptions{true});
      if (verb == "integrated") runtime.emplace(integrated());
      if (verb == "discrete") runtime.emplace(discrete(word()));
      if (verb == "round_trips") round_trips(runtime.value());
      if (verb == "in_place") in_place(runtime.value());
      if (verb == "frames_in_place") frames_in_place(runtime.value(), pipeline.value());
      if (verb == "add") add(runtime.value(), word());
      if (verb == "arguments") arguments(runtime.value());
      if (verb == "raw") raw(runtime.value());
      if (verb == "pipeline") pipeline = runtime.value().pipeline(word());
      if (verb == "threads") threads(runtime.value(), pipeline.value());
      if (verb == "frame") frame(pipeline.value(), words);
      if (verb == "camera") pipeline.value().set_camera(camera(words));
      if (verb == "background") pipeline.value().set_background(true);
      if (verb == "until") until(pipeline.value(), std::stoi(word()));
      if (verb == "environment") environment();
      if (verb == "move") {
        const std::string from = word();
        std::filesystem::rename(from, word());
      }
      if (verb == "set") {
        const std::string name = word();
        pipeline.value().set_option(name, std::stod(word()));
      }
    });
  }
}
