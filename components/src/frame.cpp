#include "frame.hpp"

#include <accel_ros/error.hpp>
#include <map>
#include <mutex>

namespace accel_ros::components {

namespace {

std::mutex runtimes_mutex;
std::map<std::pair<const Device*, bool>, std::weak_ptr<const Runtime>> runtimes;
std::weak_ptr<const Runtime> receiving_runtime;

std::shared_ptr<const Runtime> receiver() {
  std::lock_guard lock(runtimes_mutex);
  return receiving_runtime.lock();
}

ImageView view_of(const ImageMessage& message) {
  ImageView view{message.data.data(), message.width, message.height, message.step, message.encoding};
  view.nbytes = message.data.size();
  view.big_endian = message.is_bigendian;
  return view;
}

}  // namespace

Input Frame::input() const {
  if (const auto* fault = std::get_if<Fault>(&content)) throw InputError(fault->text);
  if (const auto* image = std::get_if<DeviceImage>(&content)) return *image;
  return view_of(*std::get<ImageMessage::ConstSharedPtr>(content));
}

ImageMessage* Frame::own_message() const {
  const auto* message = std::get_if<ImageMessage::ConstSharedPtr>(&content);
  if (!message || message->use_count() != 1) return nullptr;
  return const_cast<ImageMessage*>(message->get());  // rclcpp allocates no message as const
}

std::shared_ptr<const Runtime> shared_runtime(const Device& device, bool strict) {
  std::lock_guard lock(runtimes_mutex);
  std::weak_ptr<const Runtime>& known = runtimes[{&device, strict}];
  std::shared_ptr<const Runtime> runtime = known.lock();
  if (!runtime) {
    runtime = std::make_shared<Runtime>(device, RuntimeOptions{strict});
    known = runtime;
  }
  if (receiving_runtime.expired() && !device.works_in_host_memory()) receiving_runtime = runtime;
  return runtime;
}

bool receives_frames(const std::shared_ptr<const Runtime>& runtime) {
  return runtime == receiver();
}

void upload(const ImageMessage& message, Frame& frame) {
  frame.header = message.header;
  try {
    if (auto runtime = receiver()) frame.content = runtime->upload(view_of(message));
  } catch (const std::exception& error) {
    frame.content = Frame::Fault{error.what()};
  }
}

void download(const Frame& frame, ImageMessage& message) {
  const auto& [pixels, format] = std::get<DeviceImage>(frame.content);
  message.header = frame.header;
  describe(format, message);
  message.data.resize(format.row_bytes() * format.rows());
  pixels.read(message.data.data(), message.data.size());
}

void describe(const ImageFormat& format, ImageMessage& message) {
  message.width = format.width;
  message.height = format.height;
  message.encoding = format.encoding;
  message.step = format.row_bytes();
  message.is_bigendian = false;
}

}  // namespace accel_ros::components
