// Brightens the corners of an 8-bit image with the package's own kernel.
#include <accel_ros/accel_ros.hpp>
#include <rclcpp/rclcpp.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/image.hpp>

namespace vignette_cpp {

using sensor_msgs::msg::Image;

class VignetteNode : public rclcpp::Node {
 public:
  explicit VignetteNode(const rclcpp::NodeOptions& options)
      : Node("vignette", options),
        runtime_(declare_parameter("device", "")),
        brighten_(runtime_.kernel("vignette_cpp/brighten")) {
    declare_parameter("strength", 0.5);
    publisher_ = create_publisher<Image>("image_even", 10);
    subscription_ = create_subscription<Image>("image", rclcpp::SensorDataQoS(),
                                               [this](Image::UniquePtr image) { process(std::move(image)); });
  }

 private:
  // An exception that left a callback would end the container, with everybody's nodes.
  void process(Image::UniquePtr image) try {
    accel_ros::ImageView view{image->data.data(), image->width, image->height, image->step, image->encoding};
    view.nbytes = image->data.size();
    const auto [pixels, format] = runtime_.upload(view);  // it checks the message, and drops any padding
    if (format.element_size() != 1)
      throw accel_ros::InputError(image->encoding + " is not an 8-bit encoding");

    const std::size_t channels = format.row_bytes() / format.width;
    brighten_({format.width, format.height}, pixels, channels, get_parameter("strength").as_double());

    image->step = format.row_bytes();
    image->data.resize(pixels.nbytes());
    pixels.read(image->data.data(), pixels.nbytes());
    publisher_->publish(std::move(image));
  } catch (const accel_ros::Error& error) {
    RCLCPP_WARN_THROTTLE(get_logger(), *get_clock(), 5000, "dropping a frame: %s", error.what());
  }

  accel_ros::Runtime runtime_;
  accel_ros::Kernel brighten_;
  rclcpp::Publisher<Image>::SharedPtr publisher_;
  rclcpp::Subscription<Image>::SharedPtr subscription_;
};

}  // namespace vignette_cpp

RCLCPP_COMPONENTS_REGISTER_NODE(vignette_cpp::VignetteNode)
