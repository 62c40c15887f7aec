// Runs a pipeline's file on topics. Each output gets the message type of its kind.
#include <rclcpp_components/register_node_macro.hpp>

#include "image_node.hpp"

namespace accel_ros {

class PipelineNode : public components::ImageNode {
 public:
  explicit PipelineNode(const rclcpp::NodeOptions& options)
      : ImageNode("pipeline", options), pipeline_(load(declare_file())) {
    using components::Declaration;
    using components::read_once;
    const bool wanted =
        read_once<bool>(*this, {"use_camera_info", false, "Carry it even if no stage needs it"});
    const double slop = read_once<double>(
        *this, Declaration("slop", 0.0, "Seconds that paired stamps may differ by").within(0, 60));
    for (const Description::Input& input : pipeline_.description().inputs) {
      const bool is_first = has_camera_.empty();
      std::string camera_info;
      if (input.needs_camera || (wanted && is_first))
        camera_info = has_any_camera() ? input.name + "/camera_info" : "camera_info";
      add_input(input.name, is_first ? "image_transport" : input.name + "_transport", camera_info);
      has_camera_.push_back(!camera_info.empty());
    }
    std::vector<components::Target> targets;
    for (Description::Output output : pipeline_.description().outputs) {
      if (!pipeline_.description().names_outputs) output.name = "output";
      targets.push_back(target(output, has_any_camera()));
    }
    declare_options(false);
    start({{pipeline_, std::move(targets)}}, slop);
    follow_parameters([this](const Changes& changes) { check(changes); },
                      [this](const Changes& changes) { apply(changes); });
  }

  ~PipelineNode() override { flow_->close(); }

 private:
  static inline const std::string kPrefix = "stages.";

  static bool is_option(const std::string& parameter) { return parameter.rfind(kPrefix, 0) == 0; }

  static std::vector<std::pair<std::string, std::string>> output_topics(const Pipeline& pipeline) {
    const Description& description = pipeline.description();
    std::vector<std::pair<std::string, std::string>> topics;
    for (const auto& [name, kind, message] : description.outputs)
      topics.emplace_back(description.names_outputs ? name : "output", kind);
    return topics;
  }

  bool has_any_camera() const { return std::count(has_camera_.begin(), has_camera_.end(), true); }

  std::string declare_file() {
    const char* meaning = "A file or package/name. Setting it again reads the file again.";
    return components::Declaration("pipeline", "", meaning).declare(*this).get<std::string>();
  }

  Pipeline load(const std::string& name) const {
    if (name.empty())
      throw InputError("the parameter \"pipeline\" is not set; give it a file, or package/name");
    return runtime_->pipeline(name);
  }

  /// Each option of a stage is the parameter `stages.NAME.OPTION`.
  void declare_options(bool ignore_overrides) {
    rcl_interfaces::msg::ParameterDescriptor descriptor;
    descriptor.description = "An option of a stage";
    descriptor.dynamic_typing = true;
    for (const auto& [name, option] : pipeline_.description().options) {
      const rclcpp::ParameterValue initial = components::value_of(option);
      const rclcpp::ParameterValue value =
          declare_parameter(kPrefix + name, initial, descriptor, ignore_overrides);
      if (value != initial) pipeline_.set_option(name, components::option_of({kPrefix + name, value}));
    }
  }

  void show_options_in_force() override { show_options(pipeline_, pipeline_.description().options, kPrefix); }

  /// An option's value is judged by the planner, whose refusal shows in the diagnostics.
  void check(const Changes& changes) {
    for (const rclcpp::Parameter& change : changes) {
      if (is_option(change.get_name()))
        pipeline_.check_option(change.get_name().substr(kPrefix.size()), components::option_of(change));
      if (change.get_name() != "pipeline") continue;
      Pipeline pipeline = load(change.as_string());
      const auto& before = pipeline_.description().inputs;
      const auto& inputs = pipeline.description().inputs;
      bool fits = inputs.size() == before.size() && output_topics(pipeline) == output_topics(pipeline_);
      for (std::size_t i = 0; fits && i < inputs.size(); ++i) {
        fits = inputs[i].name == before[i].name && inputs[i].needs_camera <= has_camera_[i];
      }
      if (!fits)
        throw InputError(change.as_string() + " needs other topics than this node has; load it again");
      checked_ = pipeline;
    }
  }

  void apply(const Changes& changes) {
    Options options = pipeline_.options();
    for (const rclcpp::Parameter& change : changes) {
      if (is_option(change.get_name()))
        options[change.get_name().substr(kPrefix.size())] = components::option_of(change);
      // rclcpp lets no parameter be declared inside one's callback.
      if (change.get_name() == "pipeline")
        flow_->defer([this, pipeline = *checked_] { start_afresh(pipeline); });
    }
    if (options != pipeline_.options()) pipeline_.set_options(options);
  }

  /// A file that is read again brings its own stages, with its own values.
  void start_afresh(const Pipeline& pipeline) {
    for (const auto& option : pipeline_.description().options) undeclare_parameter(kPrefix + option.first);
    pipeline_ = pipeline;
    declare_options(true);
    flow_->replace(pipeline);
  }

  Pipeline pipeline_;
  std::optional<Pipeline> checked_;
  std::vector<bool> has_camera_;  // for each input
};

}  // namespace accel_ros

RCLCPP_COMPONENTS_REGISTER_NODE(accel_ros::PipelineNode)
