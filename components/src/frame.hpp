// An image as our components hold it, and the runtime that they share.
//
// On a CPU a frame is the message itself, which kernels read in place. On any other device it is an adapted
// type (REP-2007): rclcpp passes it between our components as it is, and converts it only for other nodes.
#pragma once

#include <accel_ros/runtime.hpp>
#include <memory>
#include <rclcpp/type_adapter.hpp>
#include <sensor_msgs/msg/image.hpp>
#include <variant>

namespace accel_ros::components {

using ImageMessage = sensor_msgs::msg::Image;

struct Frame {
  /// Why a message could not go to the device. A conversion runs in its publisher's call, so it cannot throw.
  struct Fault {
    std::string text;
  };

  /// Throws the fault, if it has one.
  Input input() const;
  /// The message, if nobody else has it, so that it may be taken apart; or null.
  ImageMessage* own_message() const;

  std_msgs::msg::Header header;
  std::variant<Fault, ImageMessage::ConstSharedPtr, DeviceImage> content;
};

/// The one runtime of this process for a device, which lives while a component holds it.
std::shared_ptr<const Runtime> shared_runtime(const Device& device, bool strict);

/// Whether messages that rclcpp converts to frames arrive on this runtime. A conversion does not know its
/// subscriber, so that is one runtime a process: the first that does not work in the host's memory.
bool receives_frames(const std::shared_ptr<const Runtime>& runtime);

void upload(const ImageMessage& message, Frame& frame);
void download(const Frame& frame, ImageMessage& message);
/// Sets all but the header and the data.
void describe(const ImageFormat& format, ImageMessage& message);

}  // namespace accel_ros::components

template <>
struct rclcpp::TypeAdapter<accel_ros::components::Frame, sensor_msgs::msg::Image> {
  using is_specialized = std::true_type;
  using custom_type = accel_ros::components::Frame;
  using ros_message_type = sensor_msgs::msg::Image;

  static void convert_to_ros_message(const custom_type& frame, ros_message_type& message) {
    accel_ros::components::download(frame, message);
  }

  static void convert_to_custom(const ros_message_type& message, custom_type& frame) {
    accel_ros::components::upload(message, frame);
  }
};

namespace accel_ros::components {
using AdaptedFrame = rclcpp::TypeAdapter<Frame, ImageMessage>;
}
