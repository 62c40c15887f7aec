#include "flow.hpp"

#include <rcpputils/join.hpp>
#include <rcpputils/scope_exit.hpp>

namespace accel_ros::components {

namespace {

constexpr auto kTick = 100ms;
constexpr std::size_t kWaitingDepth = 1000;
constexpr auto kSilence = 3s;  // with no frame for this long, the flow says what it lacks

std::vector<bool> have_cameras(const std::vector<Flow::InputTopics>& inputs) {
  std::vector<bool> found;
  for (const Flow::InputTopics& input : inputs) found.push_back(!input.camera_info.empty());
  return found;
}

ImageFormat format_of(const Input& input) {
  const auto* view = std::get_if<ImageView>(&input);
  return view ? view->checked_format() : std::get<DeviceImage>(input).format;
}

std::string transport_of(const Target& target) {
  const std::size_t inside = target.publisher().get_intra_process_subscription_count();
  std::vector<std::string> used;
  if (inside) used.push_back("intra-process");
  if (target.publisher().get_subscription_count() > inside) used.push_back("DDS");
  return used.empty() ? "no subscriber" : rcpputils::join(used, ", ");
}

}  // namespace

Flow::Flow(rclcpp::Node& node, Settings settings, const std::vector<InputTopics>& inputs,
           std::vector<Branch> branches)
    : status(node.get_logger()),
      node_(node),
      settings_(std::move(settings)),
      inputs_(inputs),
      backlog_(have_cameras(inputs), settings_.backlog, status),
      branches_(std::move(branches)) {
  status.set("device", settings_.runtime->device().str());
}

void Flow::start() {
  for (std::size_t input = 0; input < inputs_.size(); ++input) subscribe(input);
  rclcpp::PublisherOptions options;
  options.use_intra_process_comm = rclcpp::IntraProcessSetting::Disable;
  diagnostics_ = node_.create_publisher<diagnostic_msgs::msg::DiagnosticArray>("/diagnostics", 10, options);
  timer_ = node_.create_wall_timer(kTick, [weak = weak_from_this()] {
    if (auto flow = weak.lock()) flow->tick();
  });
  worker_ = std::thread([flow = shared_from_this()] { flow->work(); });
}

void Flow::subscribe(std::size_t input) {
  auto add = [weak = weak_from_this(), input](auto received) {
    if (auto flow = weak.lock()) flow->backlog_.add(input, std::move(received));
  };
  const auto& [image, camera_info] = inputs_[input];
  // The executor empties a subscription at once, so its depth only has to outlast a burst.
  const std::size_t depth = settings_.backlog.waits ? kWaitingDepth : settings_.backlog.size;
  if (settings_.adapts) {
    using Pointer = std::shared_ptr<const Frame>;
    sources_.push_back(
        Source::of<AdaptedFrame, Pointer>(node_, image, depth, [add](Pointer frame) { add(*frame); }));
  } else {
    using Pointer = ImageMessage::ConstSharedPtr;
    sources_.push_back(Source::of<ImageMessage, Pointer>(node_, image, depth, [add](Pointer message) {
      add(Frame{message->header, std::move(message)});
    }));
  }
  if (camera_info.empty()) return;
  sources_.push_back(Source::of<CameraInfo, CameraInfo::ConstSharedPtr>(node_, camera_info, depth, add));
  sources_.back().is_camera_info = true;
}

void Flow::close() {
  {
    std::lock_guard lock(node_mutex_);
    closed_ = true;
    timer_.reset();
    sources_.clear();
  }
  backlog_.close();
  {
    std::lock_guard lock(changes_mutex_);
    for (const Branch& branch : branches_) branch.pipeline.cancel();
    if (in_hand_) in_hand_->cancel();
  }
  if (!worker_.joinable()) return;
  // No driver can cancel a kernel. A worker that is stuck keeps the flow, and so its memory, alive.
  const std::future<void> ended = worker_ended_.get_future();
  while (ended.wait_for(kTick) == std::future_status::timeout) {
    if (is_past_deadline()) return worker_.detach();
  }
  worker_.join();
}

void Flow::replace(Pipeline pipeline) {
  std::lock_guard lock(changes_mutex_);
  branches_.front().pipeline = std::move(pipeline);
}

void Flow::set_frame_id(const std::string& frame_id) {
  std::lock_guard lock(changes_mutex_);
  frame_id_ = frame_id;
}

void Flow::defer(std::function<void()> task) {
  std::lock_guard lock(changes_mutex_);
  deferred_.push_back(std::move(task));
}

void Flow::tick() try {
  std::lock_guard lock(node_mutex_);
  if (closed_) return;
  std::unique_lock changes(changes_mutex_);
  const auto tasks = std::exchange(deferred_, {});
  changes.unlock();
  for (const auto& task : tasks) task();
  settings_.on_tick();

  bool wanted = false;
  for (const Branch& branch : branches_) {
    for (const Target& target : branch.targets) wanted |= target.has_listener();
  }
  for (Source& source : sources_) source.follow(wanted);
  if (wanted) {
    subscribed_at_ = subscribed_at_.value_or(Clock::now());
    say_what_is_missing();
  } else if (std::exchange(subscribed_at_, {})) {
    backlog_.clear();
  }
  if (is_past_deadline())
    status.warn("a kernel has run past the deadline, and cannot be cancelled; restart the container");

  if (Clock::now() - reported_at_ < 1s - kTick / 2) return;
  reported_at_ = Clock::now();
  for (const Source& source : sources_) {
    status.set("in " + source.topic, source.transport());
  }
  for (const Branch& branch : branches_) {
    for (const Target& target : branch.targets) {
      status.set(std::string("out ") + target.publisher().get_topic_name(), transport_of(target));
    }
  }
  diagnostic_msgs::msg::DiagnosticArray report;
  report.header.stamp = node_.now();
  report.status.push_back(status.report(node_.get_fully_qualified_name()));
  diagnostics_->publish(report);
} catch (const std::exception& error) {  // the container's executor would end the process
  if (rclcpp::ok()) status.warn(error.what());
}

void Flow::say_what_is_missing() {
  const Clock::time_point long_ago = Clock::now() - kSilence;
  if (*subscribed_at_ > long_ago) return;
  std::vector<std::string> images;
  bool all_arrive = true;
  for (const Source& source : sources_) {
    if (!source.is_camera_info) images.push_back(source.topic);
    if (source.heard_at() > (source.is_camera_info ? Clock::time_point{} : long_ago)) continue;
    const std::string count = source.publishers ? std::to_string(source.publishers) : "no";
    const std::string publishers = count + (source.publishers > 1 ? " publishers" : " publisher");
    status.warn("nothing is arriving on " + source.topic + ": it has " + publishers, 1500ms);
    all_arrive = false;
  }
  if (all_arrive && backlog_.paired_at() < long_ago) {
    status.warn("the stamps on " + rcpputils::join(images, " and ") + " never pair", 1500ms);
  }
}

bool Flow::is_past_deadline() const {
  const std::chrono::duration<double> deadline(settings_.deadline);
  const Clock::time_point since = running_since_;
  return deadline > 0s && since != Clock::time_point::max() && Clock::now() - since > deadline;
}

void Flow::work() {
  WarningHandler warnings([this](const std::string& text) { status.warn(text); });
  while (std::optional<Group> group = backlog_.take()) {
    try {
      process(*group);
    } catch (const std::exception& error) {
      if (!closed_) status.reject(error.what());
    }
  }
  worker_ended_.set_value();
}

void Flow::process(Group& group) {
  std::vector<Input> inputs;
  std::vector<ImageFormat> formats;
  for (const Frame& frame : group.frames) formats.push_back(format_of(inputs.emplace_back(frame.input())));
  Frame& first = group.frames.front();
  // Until a new calibration has its plan, the old one serves; but never for another camera on the topic.
  const bool is_same_camera = std::exchange(last_camera_, first.header.frame_id) == first.header.frame_id;
  Timing total;
  std::chrono::duration<double> publishing{};
  for (const Branch& branch : branches_) {
    if (std::none_of(branch.targets.begin(), branch.targets.end(), std::mem_fn(&Target::has_listener)))
      continue;
    std::unique_lock changes(changes_mutex_);
    const Pipeline pipeline = branch.pipeline;
    in_hand_ = pipeline;
    const std::string frame_id = frame_id_.empty() ? first.header.frame_id : frame_id_;
    changes.unlock();

    pipeline.set_background(is_same_camera);
    for (std::size_t i = 0; i < group.infos.size(); ++i) {
      if (group.infos[i]) pipeline.set_camera(calibration_of(*group.infos[i]), i);
    }
    const Plan plan = plan_for(pipeline, formats);
    Timing timing;
    std::vector<Output> outputs = run(plan, inputs, branch.targets, timing);
    total = {total.upload + timing.upload, total.compute + timing.compute, total.download + timing.download};

    const Clock::time_point start = Clock::now();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std_msgs::msg::Header header = first.header;
      header.frame_id = outputs[i].port->frame.empty() ? frame_id : outputs[i].port->frame;
      const bool is_last = &branch == &branches_.back() && i + 1 == outputs.size();
      branch.targets.at(i).publish(std::move(outputs[i]), header, first, is_last);
    }
    publishing += Clock::now() - start;
  }
  if (ImageMessage* message = first.own_message()) spare_ = std::move(message->data);
  status.processed(total, publishing.count());
}

Plan Flow::plan_for(const Pipeline& pipeline, const std::vector<ImageFormat>& formats) {
  backlog_.set_planning(true);
  auto done = rcpputils::make_scope_exit([&] { backlog_.set_planning(false); });
  const Plan plan = pipeline.plan(formats);
  status.set("tuned", plan.tuned() ? "True" : "False");
  return plan;
}

std::vector<Output> Flow::run(const Plan& plan, const std::vector<Input>& inputs,
                              const std::vector<Target>& targets, Timing& timing) {
  std::vector<Delivery> deliveries;
  for (std::size_t i = 0; i < targets.size(); ++i)
    deliveries.push_back(targets[i].delivery(plan.outputs().at(i)));
  running_since_ = Clock::now();
  auto done = rcpputils::make_scope_exit([&] { running_since_ = Clock::time_point::max(); });
  return plan.run(inputs, deliveries, &timing, std::exchange(spare_, {}));
}

}  // namespace accel_ros::components
