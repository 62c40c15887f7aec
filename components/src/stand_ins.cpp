// The components that stand in for image_proc's. They have only topics and parameters:
// accel_ros/planning/stand_ins.py turns the parameters into stages.
#include <rclcpp_components/register_node_macro.hpp>

#include "image_node.hpp"

namespace accel_ros {

namespace components {

constexpr double kMaxSide = 32'768;
constexpr const char* kInterpolations = "0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (lanczos)";

class StandIn : public ImageNode {
 public:
  ~StandIn() override {
    if (flow_) flow_->close();
  }

 protected:
  using ImageNode::ImageNode;
  using Values = std::map<std::string, rclcpp::ParameterValue>;

  Target image_target(const std::string& topic, bool with_camera) {
    return target({topic, "image", "sensor_msgs/msg/Image"}, with_camera);
  }

  /// Makes the parameters the options of the branches' pipelines, and starts. `check` sees all the values.
  void start_with(
      std::vector<Flow::Branch> branches, const std::vector<Declaration>& declarations,
      std::function<void(const Values&)> check = [](const Values&) {}) {
    for (const Flow::Branch& branch : branches) pipelines_.push_back(branch.pipeline);
    for (const Declaration& declaration : declarations) {
      declarations_.emplace(declaration.name, declaration);
      values_[declaration.name] = declaration.declare(*this);
      if (declaration.name != kFrameId)
        defaults_[declaration.name] = option_of({declaration.name, declaration.initial});
    }
    check(values_);
    set_options();
    start(std::move(branches));
    set_frame_id();
    follow_parameters([this, check](const Changes& changes) { check(with(changes)); },
                      [this](const Changes& changes) {
                        values_ = with(changes);
                        set_options();
                        set_frame_id();
                      });
  }

 private:
  static constexpr const char* kFrameId = "target_frame_id";

  Values with(const Changes& changes) const {
    Values values = values_;
    for (const rclcpp::Parameter& change : changes) {
      auto declared = declarations_.find(change.get_name());
      if (declared != declarations_.end())
        values[change.get_name()] = declared->second.checked(change.get_parameter_value());
    }
    return values;
  }

  /// A request has only the options that differ from their defaults.
  void set_options() const {
    Options options;
    for (const auto& [name, value] : values_) {
      if (name != kFrameId && value != declarations_.at(name).initial)
        options[name] = option_of({name, value});
    }
    for (const Pipeline& pipeline : pipelines_) pipeline.set_options(options);
  }

  void show_options_in_force() override {
    for (const Pipeline& pipeline : pipelines_) show_options(pipeline, defaults_, "");
  }

  void set_frame_id() const {
    if (values_.count(kFrameId)) flow_->set_frame_id(values_.at(kFrameId).get<std::string>());
  }

  std::vector<Pipeline> pipelines_;
  std::map<std::string, Declaration> declarations_;
  Options defaults_;
  Values values_;
};

/// Launch files often leave zeros in the two parameters that are not in use.
void check_resize(const std::map<std::string, rclcpp::ParameterValue>& values) {
  const bool use_scale = values.at("use_scale").get<bool>();
  for (std::string name : {"width", "height"}) {
    if (use_scale) name = "scale_" + name;
    if (values.at(name) == rclcpp::ParameterValue(0) || values.at(name) == rclcpp::ParameterValue(0.0)) {
      throw InputError("parameter \"" + name + "\" cannot be 0 while \"use_scale\" is " +
                       (use_scale ? "true" : "false"));
    }
  }
}

}  // namespace components

using components::Declaration;
using components::kInterpolations;
using components::kMaxSide;

struct RectifyNode : components::StandIn {
  explicit RectifyNode(const rclcpp::NodeOptions& options) : StandIn("rectify", options) {
    add_input("image", "image_transport", "camera_info");
    start_with({{runtime_->pipeline("accel_ros::RectifyNode"), {image_target("image_rect", false)}}},
               {Declaration("interpolation", 1, kInterpolations).within(0, 4)});
  }
};

struct ResizeNode : components::StandIn {
  explicit ResizeNode(const rclcpp::NodeOptions& options) : StandIn("resize", options) {
    add_input("image/image_raw", "image_transport", "camera_info");
    start_with({{runtime_->pipeline("accel_ros::ResizeNode"), {image_target("resize/image_raw", true)}}},
               {
                   Declaration("interpolation", 1, kInterpolations).within(0, 6),
                   Declaration("use_scale", true, "Whether the scales apply, or else width and height"),
                   Declaration("scale_width", 1.0, "The output's width over the input's").within(0, 1e4),
                   Declaration("scale_height", 1.0, "The output's height over the input's").within(0, 1e4),
                   Declaration("width", -1, "In pixels; -1 for the input's").within(-1, kMaxSide),
                   Declaration("height", -1, "In pixels; -1 for the input's").within(-1, kMaxSide),
               },
               components::check_resize);
  }
};

struct DebayerNode : components::StandIn {
  explicit DebayerNode(const rclcpp::NodeOptions& options) : StandIn("debayer", options) {
    add_input("image_raw", "image_transport", "");
    start_with(
        {
            {runtime_->pipeline("accel_ros::DebayerNode/image_mono"), {image_target("image_mono", false)}},
            {runtime_->pipeline("accel_ros::DebayerNode/image_color"), {image_target("image_color", false)}},
        },
        {Declaration("debayer", 0, "0 (bilinear), 1 (edge_aware), 2 (edge_aware_weighted), 3 (VNG)")
             .within(0, 3)});
  }
};

struct CropDecimateNode : components::StandIn {
  explicit CropDecimateNode(const rclcpp::NodeOptions& options) : StandIn("crop_decimate", options) {
    add_input("in/image_raw", "image_transport", "camera_info");
    start_with({{runtime_->pipeline("accel_ros::CropDecimateNode"), {image_target("out/image_raw", true)}}},
               {
                   Declaration("offset_x", 0, "Where the region starts").within(0, kMaxSide),
                   Declaration("offset_y", 0, "Where the region starts").within(0, kMaxSide),
                   Declaration("width", 0, "Of the region; 0 for all the rest").within(0, kMaxSide),
                   Declaration("height", 0, "Of the region; 0 for all the rest").within(0, kMaxSide),
                   Declaration("decimation_x", 1, "How many pixels become one").within(1, kMaxSide),
                   Declaration("decimation_y", 1, "How many pixels become one").within(1, kMaxSide),
                   Declaration("interpolation", 0, kInterpolations).within(0, 6),
                   Declaration("target_frame_id", "", "The output's frame; the input's if empty"),
               });
  }
};

}  // namespace accel_ros

RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::RectifyNode)
RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::ResizeNode)
RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::DebayerNode)
RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::CropDecimateNode)
