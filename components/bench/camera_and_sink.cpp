// The two ends of a measured graph: a camera that needs no hardware, and a sink that reports latency.
#include <rclcpp/rclcpp.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/camera_info.hpp>
#include <sensor_msgs/msg/image.hpp>
#include <std_msgs/msg/float32_multi_array.hpp>

namespace accel_ros::bench {

using sensor_msgs::msg::CameraInfo;
using sensor_msgs::msg::Image;
using std_msgs::msg::Float32MultiArray;

/// Publishes a pattern in rgb8 on `image_raw`, and a mildly distorted lens on `camera_info`.
class Camera : public rclcpp::Node {
 public:
  explicit Camera(const rclcpp::NodeOptions& options) : Node("camera", options) {
    image_.header.frame_id = "camera";
    image_.width = declare_parameter("width", 1920);
    image_.height = declare_parameter("height", 1080);
    image_.encoding = "rgb8";
    image_.step = 3 * image_.width;
    for (std::size_t y = 0; y < image_.height; ++y) {
      for (std::size_t x = 0; x < image_.step; ++x) image_.data.push_back((x / 3 ^ y) + 80 * (x % 3));
    }
    const double focal = image_.width;
    const double cx = image_.width / 2.0;
    const double cy = image_.height / 2.0;
    info_.width = image_.width;
    info_.height = image_.height;
    info_.distortion_model = "plumb_bob";
    info_.d = {-0.2, 0.05, 0, 0, 0};
    info_.k = {focal, 0, cx, 0, focal, cy, 0, 0, 1};
    info_.r = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    info_.p = {focal, 0, cx, 0, 0, focal, cy, 0, 0, 0, 1, 0};
    images_ = create_publisher<Image>("image_raw", 10);
    infos_ = create_publisher<CameraInfo>("camera_info", 10);
    timer_ = create_wall_timer(std::chrono::duration<double>(1 / declare_parameter("rate", 30.0)),
                               [this] { publish(); });
  }

 private:
  void publish() {
    auto image = std::make_unique<Image>(image_);  // as a driver copies from its capture buffer
    image->header.stamp = now();
    info_.header = image->header;
    infos_->publish(info_);
    images_->publish(std::move(image));
  }

  Image image_;
  CameraInfo info_;
  rclcpp::Publisher<Image>::SharedPtr images_;
  rclcpp::Publisher<CameraInfo>::SharedPtr infos_;
  rclcpp::TimerBase::SharedPtr timer_;
};

/// Once a second, publishes on `latency_ms` how long after its stamp each frame of `image` arrived.
class Sink : public rclcpp::Node {
 public:
  explicit Sink(const rclcpp::NodeOptions& options) : Node("sink", options) {
    reports_ = create_publisher<Float32MultiArray>("latency_ms", 10);
    images_ = create_subscription<Image>("image", 10, [this](Image::ConstSharedPtr image) {
      latencies_.data.push_back(1e3 * (now() - image->header.stamp).seconds());
    });
    timer_ = create_wall_timer(std::chrono::seconds(1), [this] {
      reports_->publish(latencies_);
      latencies_.data.clear();
    });
  }

 private:
  Float32MultiArray latencies_;
  rclcpp::Publisher<Float32MultiArray>::SharedPtr reports_;
  rclcpp::Subscription<Image>::SharedPtr images_;
  rclcpp::TimerBase::SharedPtr timer_;
};

}  // namespace accel_ros::bench

RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::bench::Camera)
RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::bench::Sink)
