#include "image_node.hpp"

namespace accel_ros::components {

ImageNode::ImageNode(const std::string& name, const rclcpp::NodeOptions& options)
    : Node(name, rclcpp::NodeOptions(options).automatically_declare_parameters_from_overrides(false)) {
  const auto device =
      read_once<std::string>(*this, {"device", "", "A device selector, such as auto, cpu or gpu"});
  const bool strict =
      read_once<bool>(*this, {"strict", false, "Use no other device, no compiler and no Python"});
  const bool handles =
      read_once<bool>(*this, {"handles", true, "Keep frames on the device between components"});
  const auto overload =
      Declaration("overload", "newest", "Whether to take the newest frame when behind, or every frame");
  settings_.backlog.waits =
      read_once<std::string>(*this, Declaration(overload).among({"newest", "wait"})) == "wait";
  settings_.backlog.size = read_once<std::int64_t>(
      *this, Declaration("queue_size", 10, "Frames that may wait on each topic").within(1, 100));
  settings_.deadline = read_once<double>(
      *this, Declaration("deadline", 20.0, "Seconds that a kernel may run; 0 for ever").within(0, 1e6));
  open_device(device, strict);
  settings_.runtime = runtime_;
  settings_.adapts = handles && receives_frames(runtime_);
}

ImageNode::~ImageNode() {
  if (flow_) flow_->close();
}

void ImageNode::open_device(const std::string& selector, bool strict) {
  std::vector<std::string> selectors{selector};
  if (!strict) selectors.insert(selectors.end(), {"auto", "cpu"});
  for (const std::string& attempt : selectors) {
    try {
      runtime_ = shared_runtime(select_device(attempt, strict), strict);
      return;
    } catch (const Error& error) {
      if (&attempt == &selectors.back()) throw;
      if (fallback_.empty()) fallback_ = error.what();
    }
  }
}

void ImageNode::add_input(const std::string& topic, const std::string& transport_parameter,
                          const std::string& camera_info) {
  const auto transport = read_once<std::string>(*this, {transport_parameter, "raw", "How images arrive"});
  if (transport != "raw") {
    throw InputError("parameter \"" + transport_parameter + "\": a component reads only raw images. For \"" +
                     transport +
                     "\", use the Python node, or put image_transport's republish before this one.");
  }
  std::string info = camera_info;
  if (!info.empty()) {
    const std::string beside = camera_info_beside(resolved(*this, topic));
    if (!is_remapped(*this, info) && !camera_topics_.count(beside)) info = beside;
    camera_topics_.insert(resolved(*this, info));
  }
  inputs_.push_back({topic, info});
}

Target ImageNode::target(const Description::Output& output, bool with_camera) {
  Target::Settings settings{output, ""};
  if (with_camera && output.kind == "image") {
    const std::string image = resolved(*this, output.name);
    const std::string beside = camera_info_beside(image);
    settings.camera_topic = beside;
    if (camera_topics_.count(resolved(*this, beside))) {
      settings.camera_topic = image + "/camera_info";
      RCLCPP_INFO_STREAM(get_logger(), beside << " describes other images, so that of " << image << " is "
                                              << settings.camera_topic);
    }
    camera_topics_.insert(resolved(*this, settings.camera_topic));
  }
  return {*this, settings, settings_.backlog.size, settings_.adapts};
}

void ImageNode::start(std::vector<Flow::Branch> branches, double slop) {
  settings_.backlog.slop = slop;
  settings_.on_tick = [this] { show_options_in_force(); };
  flow_ = std::make_shared<Flow>(*this, settings_, inputs_, std::move(branches));
  if (!fallback_.empty()) {
    flow_->status.warn("fell back to " + runtime_->device().str() + ": " + fallback_, 100 * 365 * 24h);
  }
  flow_->start();
  for (const rclcpp::Parameter& given : get_node_options().parameter_overrides()) {
    if (!has_parameter(given.get_name())) {
      RCLCPP_WARN_STREAM(get_logger(), "the parameter \""
                                           << given.get_name()
                                           << "\" is ignored; this component has none of that name");
    }
  }
}

void ImageNode::follow_parameters(std::function<void(const Changes&)> check,
                                  std::function<void(const Changes&)> apply) {
  checking_ = add_on_set_parameters_callback([check](const Changes& changes) {
    rcl_interfaces::msg::SetParametersResult result;
    try {
      check(changes);
      result.successful = true;
    } catch (const std::exception& error) {
      result.reason = error.what();
    }
    return result;
  });
  applying_ = add_post_set_parameters_callback(std::move(apply));
}

void ImageNode::show_options(const Pipeline& pipeline, const Options& defaults, const std::string& prefix) {
  Options options = pipeline.options();
  options.insert(defaults.begin(), defaults.end());
  Changes changes;
  for (const auto& [name, option] : options) {
    const rclcpp::Parameter in_force(prefix + name, value_of(option));
    if (get_parameter(prefix + name) != in_force) changes.push_back(in_force);
  }
  if (!changes.empty()) set_parameters_atomically(changes);
}

rclcpp::ParameterValue value_of(const Option& option) {
  return std::visit([](const auto& value) { return rclcpp::ParameterValue(value); }, option);
}

Option option_of(const rclcpp::Parameter& parameter) {
  switch (parameter.get_type()) {
    case rclcpp::PARAMETER_BOOL:
      return parameter.as_bool();
    case rclcpp::PARAMETER_INTEGER:
      return parameter.as_int();
    case rclcpp::PARAMETER_DOUBLE:
      return parameter.as_double();
    case rclcpp::PARAMETER_STRING:
      return parameter.as_string();
    case rclcpp::PARAMETER_INTEGER_ARRAY:
      return parameter.as_integer_array();
    case rclcpp::PARAMETER_DOUBLE_ARRAY:
      return parameter.as_double_array();
    default:
      throw InputError("parameter \"" + parameter.get_name() +
                       "\" must be a number, a list of numbers, or YAML in a string");
  }
}

}  // namespace accel_ros::components
