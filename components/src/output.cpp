#include "output.hpp"

#include <accel_ros/error.hpp>
#include <cmath>
#include <cstring>
#include <sensor_msgs/msg/laser_scan.hpp>
#include <sensor_msgs/msg/point_cloud2.hpp>
#include <std_msgs/msg/float32_multi_array.hpp>
#include <stereo_msgs/msg/disparity_image.hpp>

#include "input.hpp"
#include "qos.hpp"

namespace accel_ros::components {

namespace {

using sensor_msgs::msg::LaserScan;
using sensor_msgs::msg::PointCloud2;
using std_msgs::msg::Float32MultiArray;
using std_msgs::msg::Header;
using stereo_msgs::msg::DisparityImage;

// PointField numbers its types from 1, in this order.
const std::vector<std::string> kPointTypes{"int8",  "uint8",  "int16",   "uint16",
                                           "int32", "uint32", "float32", "float64"};

bool has_subscribers(const rclcpp::PublisherBase& publisher) {
  return publisher.get_intra_process_subscription_count() || publisher.get_subscription_count();
}

template <typename Message>
std::shared_ptr<rclcpp::Publisher<Message>> advertise(rclcpp::Node& node, const std::string& topic,
                                                      std::size_t depth) {
  const rclcpp::QoS qos = declare_qos_overrides(node, resolved(node, topic), "publisher")(rclcpp::QoS(depth));
  rclcpp::PublisherOptions options;
  options.use_intra_process_comm = intra_process_for(qos);
  return node.create_publisher<Message>(topic, qos, options);
}

template <typename Number>
Number number_at(const std::vector<std::uint8_t>& data, std::size_t offset) {
  Number number;
  std::memcpy(&number, &data[offset], sizeof number);
  return number;
}

template <typename Number>
std::vector<float> floats_from(const std::vector<std::uint8_t>& data) {
  std::vector<float> values(data.size() / sizeof(Number));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = number_at<Number>(data, i * sizeof(Number));
  return values;
}

std::vector<float> floats_of(const Output& output) {
  const Port& port = *output.port;
  if (port.type == "float32") return floats_from<float>(output.data);
  if (port.type == "float64") return floats_from<double>(output.data);
  if (port.type == "int32") return floats_from<std::int32_t>(output.data);
  if (port.type == "uint32") return floats_from<std::uint32_t>(output.data);
  if (port.type == "int64") return floats_from<std::int64_t>(output.data);
  if (port.type == "uint8") return floats_from<std::uint8_t>(output.data);
  if (port.type == "int8") return floats_from<std::int8_t>(output.data);
  throw InputError("the output \"" + port.name + "\" is of a type that only the Python node publishes");
}

bool is_dense(const PointCloud2& cloud) {
  for (const auto& field : cloud.fields) {
    if (field.name != "x" && field.name != "y" && field.name != "z") continue;
    for (std::size_t at = field.offset; at + sizeof(float) <= cloud.data.size(); at += cloud.point_step) {
      if (!std::isfinite(number_at<float>(cloud.data, at))) return false;
    }
  }
  return true;
}

std::unique_ptr<PointCloud2> cloud_message(Output output, const std::string& kind, const Header& header) {
  std::vector<Field> fields = output.port->fields;
  auto cloud = std::make_unique<PointCloud2>();
  cloud->header = header;
  cloud->point_step = output.port->element_size;
  if (fields.empty()) {  // an image of four floats a point
    fields = {{"x", 0, "float32", 1}, {"y", 4, "float32", 1}, {"z", 8, "float32", 1}};
    if (kind != "xyz") fields.push_back({kind == "xyzi" ? "intensity" : "rgb", 12, "float32", 1});
    cloud->point_step = 16;
  }
  for (const Field& field : fields) {
    const auto type = std::find(kPointTypes.begin(), kPointTypes.end(), field.type) - kPointTypes.begin() + 1;
    cloud->fields.emplace_back()
        .set__name(field.name)
        .set__offset(field.offset)
        .set__datatype(type)
        .set__count(field.count);
  }
  cloud->height = output.shape.at(0);
  cloud->width = output.shape.at(1);
  cloud->row_step = cloud->width * cloud->point_step;
  cloud->data = std::move(output.data);
  cloud->is_dense = is_dense(*cloud);
  return cloud;
}

std::unique_ptr<DisparityImage> disparity_message(Output output, const Header& header) {
  const auto& details = output.port->details;
  if (!details.count("baseline"))
    throw InputError("a DisparityImage needs both cameras' calibrations (camera_info)");
  auto disparity = std::make_unique<DisparityImage>();
  disparity->header = header;
  ImageMessage& image = disparity->image;
  image.header = header;
  describe(output.port->image, image);
  image.data = std::move(output.data);
  disparity->f = details.at("focal_length");
  disparity->t = details.at("baseline");
  disparity->min_disparity = details.at("min_disparity");
  disparity->max_disparity = details.at("max_disparity");
  disparity->delta_d = details.at("delta_d");
  auto& window = disparity->valid_window;
  window.x_offset = details.at("valid_window.0");
  window.y_offset = details.at("valid_window.1");
  window.width = details.at("valid_window.2");
  window.height = details.at("valid_window.3");
  if (window.x_offset + window.width > image.width || window.y_offset + window.height > image.height) {
    window.set__x_offset(0)
        .set__y_offset(0)
        .set__width(image.width)
        .set__height(image.height);  // it was resized
  }
  return disparity;
}

std::unique_ptr<LaserScan> scan_message(const Output& output, const Header& header) {
  const auto& details = output.port->details;
  auto scan = std::make_unique<LaserScan>();
  scan->header = header;
  scan->angle_min = details.at("angle_min");
  scan->angle_max = details.at("angle_max");
  scan->angle_increment = details.at("angle_increment");
  scan->range_min = details.at("range_min");
  scan->range_max = details.at("range_max");
  scan->ranges = floats_of(output);
  return scan;
}

/// This message has no header, so its first label holds one. An axis's stride includes that axis.
std::unique_ptr<Float32MultiArray> tensor_message(const Output& output, const Header& header) {
  auto tensor = std::make_unique<Float32MultiArray>();
  tensor->data = floats_of(output);
  auto& axes = tensor->layout.dim;
  axes.resize(std::max<std::size_t>(output.shape.size(), 1));
  std::size_t stride = 1;
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    axes[axis].label = "dim" + std::to_string(axis);
    axes[axis].size = output.shape.empty() ? 1 : output.shape[axis];
    stride *= axes[axis].size;
    axes[axis].stride = stride;
  }
  char stamp[40];
  std::snprintf(stamp, sizeof stamp, " stamp=%d.%09u", header.stamp.sec, header.stamp.nanosec);
  axes[0].label += stamp + (" frame_id=" + header.frame_id);
  return tensor;
}

/// A plan that was stored with no calibration gives an uncalibrated camera.
Calibration camera_of(const Port& port) {
  if (port.camera) return *port.camera;
  Calibration uncalibrated;
  uncalibrated.width = port.image.width;
  uncalibrated.height = port.image.height;
  uncalibrated.model = "";
  return uncalibrated;
}

std::unique_ptr<CameraInfo> info_message(const Calibration& camera, const Header& header) {
  auto info = std::make_unique<CameraInfo>();
  info->header = header;
  info->width = camera.width;
  info->height = camera.height;
  info->distortion_model = camera.model;
  info->d = camera.d;
  info->k = camera.k;
  info->r = camera.r;
  info->p = camera.p;
  info->binning_x = camera.binning[0];
  info->binning_y = camera.binning[1];
  std::tie(info->roi.x_offset, info->roi.y_offset, info->roi.width, info->roi.height) =
      std::tuple_cat(camera.roi);
  info->roi.do_rectify = camera.do_rectify;
  return info;
}

}  // namespace

Calibration calibration_of(const CameraInfo& info) {
  return {info.width,
          info.height,
          info.k,
          info.d,
          info.r,
          info.p,
          info.distortion_model,
          {info.binning_x, info.binning_y},
          {info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height},
          info.roi.do_rectify};
}

template <typename Message, typename Make>
void Target::advertise_as(rclcpp::Node& node, const std::string& topic, std::size_t depth, Make make) {
  auto publisher = advertise<Message>(node, topic, depth);
  publisher_ = publisher;
  send_ = [publisher, make](Output output, const Header& header) {
    publisher->publish(make(std::move(output), header));
  };
}

Target::Target(rclcpp::Node& node, const Settings& settings, std::size_t depth, bool adapts) {
  const auto& [topic, kind, message] = settings.output;
  if (message == "sensor_msgs/msg/Image" && adapts) {
    adapts_ = true;
    publisher_ = advertise<AdaptedFrame>(node, topic, depth);
  } else if (message == "sensor_msgs/msg/Image") {
    publisher_ = advertise<ImageMessage>(node, topic, depth);
  } else if (message == "sensor_msgs/msg/PointCloud2") {
    advertise_as<PointCloud2>(node, topic, depth, [points = kind](Output output, const Header& header) {
      return cloud_message(std::move(output), points, header);
    });
  } else if (message == "sensor_msgs/msg/LaserScan") {
    advertise_as<LaserScan>(node, topic, depth, scan_message);
  } else if (message == "stereo_msgs/msg/DisparityImage") {
    advertise_as<DisparityImage>(node, topic, depth, disparity_message);
  } else if (message == "std_msgs/msg/Float32MultiArray") {
    advertise_as<Float32MultiArray>(node, topic, depth, tensor_message);
  } else {
    throw InputError("the output \"" + topic + "\" is a " + message +
                     ", which only the Python node publishes");
  }
  if (!settings.camera_topic.empty()) infos_ = advertise<CameraInfo>(node, settings.camera_topic, depth);
}

bool Target::has_listener() const {
  return has_subscribers(*publisher_) || (infos_ && has_subscribers(*infos_));
}

Delivery Target::delivery(const Port& port) const {
  if (port.is_input || !has_subscribers(*publisher_)) return Delivery::nowhere;
  return adapts_ ? Delivery::device : Delivery::host;
}

void Target::publish(Output output, const Header& header, Frame& input, bool input_is_free) const {
  if (infos_) infos_->publish(info_message(camera_of(*output.port), header));
  if (output.delivery == Delivery::nowhere && !output.port->is_input) return;
  if (send_) {
    send_(std::move(output), header);
  } else {
    publish_image(std::move(output), header, input, input_is_free);
  }
}

void Target::publish_image(Output output, const Header& header, Frame& input, bool input_is_free) const {
  if (adapts_) {
    auto frame = std::make_unique<Frame>(Frame{header, DeviceImage{output.buffer, output.port->image}});
    if (output.port->is_input) frame->content = input.content;
    as<AdaptedFrame>().publish(std::move(frame));
    return;
  }
  auto image = std::make_unique<ImageMessage>();
  if (!output.port->is_input) {
    describe(output.port->image, *image);
    image->data = std::move(output.data);
  } else if (input_is_free && input.own_message()) {
    *image = std::move(*input.own_message());
  } else {
    *image = *std::get<ImageMessage::ConstSharedPtr>(input.content);
  }
  image->header = header;
  as<ImageMessage>().publish(std::move(image));
}

}  // namespace accel_ros::components
