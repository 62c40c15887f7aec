// Times the C++ library on one pipeline, host to host at 30 Hz, and prints each frame's seconds.
// usage: library DEVICE PIPELINE FRAMES IN OUT, where IN holds 1920x1080 rgb8 and OUT gets the result.
#include <accel_ros/accel_ros.hpp>
#include <chrono>
#include <fstream>
#include <iostream>
#include <thread>

int main(int, char** words) try {
  using Clock = std::chrono::steady_clock;
  std::vector<char> pixels(1920 * 1080 * 3);
  std::ifstream(words[4], std::ios::binary).read(pixels.data(), pixels.size());
  const accel_ros::ImageView image{pixels.data(), 1920, 1080, 1920 * 3, "rgb8"};
  const accel_ros::Calibration lens{1920, 1080, {1920, 0, 960, 0, 1920, 540, 0, 0, 1}, {-0.2, 0.05, 0, 0, 0}};
  const accel_ros::Pipeline pipeline = accel_ros::Runtime(words[1]).pipeline(words[2], lens);
  accel_ros::Image result = pipeline(image);
  for (int frame = std::stoi(words[3]); frame > 0; --frame) {
    const Clock::time_point start = Clock::now();
    result = pipeline(image);
    std::cout << std::chrono::duration<double>(Clock::now() - start).count() << "\n";
    std::this_thread::sleep_until(start + std::chrono::microseconds(33'333));
  }
  std::ofstream(words[5], std::ios::binary).write(reinterpret_cast<char*>(result.data.data()), result.data.size());
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
