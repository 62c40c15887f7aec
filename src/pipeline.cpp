#include "accel_ros/pipeline.hpp"

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <list>

#include "bound_plan.hpp"
#include "planner.hpp"

namespace accel_ros {

using namespace detail;

namespace detail {

// A plan that this many calls did not need is for a format that the stream has left behind.
constexpr std::size_t kPlanPatience = 256;
constexpr std::size_t kMostPlans = 16;
constexpr std::chrono::seconds kRetryAfter{10};  // a failure may have been a full disk, or a killed process

/// All that a plan depends on, besides the pipeline and the device.
struct Key {
  std::vector<ImageFormat> formats;
  std::map<std::size_t, Calibration> cameras;  // by the number of the input
  std::map<std::string, Option> options;

  bool operator==(const Key& other) const {
    return formats == other.formats && cameras == other.cameras && options == other.options;
  }
};

struct Outcome {
  std::optional<Plan> plan;
  std::exception_ptr failure;
  std::string why;        // the failure's message
  bool may_pass = false;  // whether the failure may not recur
  std::vector<std::string> warnings;
  std::chrono::steady_clock::time_point time;
};

struct Attempt {
  Key key;
  std::shared_future<Outcome> outcome;
  std::size_t last_call = 0;
  bool has_warned = false;

  bool has_ended() const { return outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }
  bool has_plan() const { return has_ended() && outcome.get().plan; }
};

}  // namespace detail

namespace {

Option option_from(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return number_from(value);
  if (value.is_string()) return value.get<std::string>();
  if (std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_number_integer))) {
    return value.get<std::vector<std::int64_t>>();
  }
  std::vector<double> numbers;
  for (const Json& number : value) numbers.push_back(number_from(number));
  return numbers;
}

Json option_json(const Option& option) {
  if (const auto* number = std::get_if<double>(&option)) return number_json(*number);
  if (const auto* numbers = std::get_if<std::vector<double>>(&option)) {
    Json list = Json::array();
    for (double number : *numbers) list.push_back(number_json(number));
    return list;
  }
  return std::visit([](const auto& value) { return Json(value); }, option);
}

Description description_from(const Json& data) {
  Description description;
  for (const Json& input : data.at("inputs")) {
    description.inputs.push_back({input.at("name"), input.at("kind"), input.at("needs_camera")});
  }
  for (const Json& output : data.at("outputs"))
    description.outputs.push_back({output.at("name"), output.at("kind"), output.at("message")});
  description.names_outputs = data.at("names_outputs");
  const Json& options = data.at("options");
  for (auto option = options.begin(); option != options.end(); ++option) {
    description.options[option.key()] = option_from(*option);
  }
  return description;
}

/// Of the pipeline's text. It is empty for image_proc's stand-ins, and in older plans.
std::string checksum_in(const Json& document) {
  return document.value("description", Json::object()).value("checksum", "");
}

/// A plan that was stored with no calibration serves an uncalibrated camera too.
Json without_uncalibrated_cameras(Json request) {
  if (!request.contains("cameras")) return request;
  for (Json& camera : request["cameras"]) {
    if (!camera.is_null() && camera["k"] == Json(Calibration().k)) camera = nullptr;
  }
  return request;
}

template <typename Matrix>
void check_finite(const char* name, const Matrix& matrix) {
  for (double value : matrix) {
    if (!std::isfinite(value)) throw InputError(text("the calibration's ", name, " holds NaN or infinity"));
  }
}

}  // namespace

struct Pipeline::State {
  State(std::shared_ptr<Context> owner, std::string given)
      : context(std::move(owner)), name(std::move(given)) {
    std::optional<std::string> content = read_file(name);
    if (content && starts_with(*content, "{\"format\"") && contains(content->substr(0, 200), "\"sha256\"")) {
      Json document = read_document(name, kPlan);
      only_plan = Plan(std::make_shared<BoundPlan>(context, name, document));
      description = parsing(name, kPlan, [&] { return description_from(document.at("description")); });
      return;
    }
    // A file is known by its text, so that a stored plan serves it wherever it lies.
    identity["pipeline"] = content ? "sha256:" + sha256(*content) : name;
    if (content) file = fs::absolute(name);
    if (starts_with(name, "accel_ros::")) {  // one of image_proc's nodes
      description = {{{"image", "image", false}}, {{"output", "image", "sensor_msgs/msg/Image"}}, false, {}};
    } else {
      Json document = answer(identity, "");
      description = parsing(name, kPlan, [&] { return description_from(document.at("description")); });
      checksum = checksum_in(document);
    }
  }

  ~State() { cancelled = true; }

  /// From a bundle or a package, else from the cache, else from the planner.
  Json answer(Json request, const std::string& inputs) const {
    if (std::optional<Json> stored = stored_answer(without_uncalibrated_cameras(request)))
      return std::move(*stored);
    if (context->strict) {
      throw StrictError(text(name, " has no stored plan", inputs, " on ", context->device.str(),
                             ", and `strict` forbids planning. Make one with `accel-ros plan`, with the same "
                             "calibration and options, and add it with `accel-ros bundle --plan`."));
    }
    if (!file.empty()) request["file"] = file;
    if (std::optional<Json> cached = cached_answer(request)) return std::move(*cached);
    return ask(request, &cancelled);
  }

  Json request_for(Key key) const {
    Json request = identity;
    request["device"] = context->device.fingerprint;
    request["options"] = Json::object();
    for (const auto& [option, value] : key.options) {
      request["options"][option] = option_json(value);
    }
    if (name != "accel_ros::CropDecimateNode") {  // only that one reads it, to pass it on
      for (auto& [input, camera] : key.cameras) camera.do_rectify = false;
    }
    for (std::size_t i = 0; i < key.formats.size(); ++i) {
      request["inputs"].push_back(key.formats[i].str());
      request["cameras"].push_back(key.cameras.count(i) ? calibration_json(key.cameras.at(i)) : Json());
    }
    return request;
  }

  Outcome make(const Key& key) const {
    Outcome outcome;
    WarningHandler keep([&](const std::string& warning) { outcome.warnings.push_back(warning); });
    try {
      const Json request = request_for(key);
      const Json document = answer(request, " for " + join(request["inputs"], "+"));
      const std::string planned = checksum_in(document);
      if (!planned.empty() && !checksum.empty() && planned != checksum) {
        throw InputError(
            name + " has changed since it was loaded; load it again, and make any stored plans of it again");
      }
      outcome.plan = Plan(std::make_shared<BoundPlan>(context, name, document));
    } catch (const std::exception& error) {
      outcome.failure = std::current_exception();
      outcome.why = error.what();
      outcome.may_pass = !dynamic_cast<const InputError*>(&error);
    }
    malloc_trim(0);  // parsing a plan with tables leaves tens of megabytes in this thread's heap
    outcome.time = std::chrono::steady_clock::now();
    return outcome;
  }

  /// The attempt whose outcome a call should use. The caller holds the lock.
  Attempt& choose(const std::vector<ImageFormat>& formats, std::vector<std::string>& warnings) {
    ++calls;
    forget_unneeded();
    settings.formats = formats;
    const bool may_stand_in = background && !(refused == settings);  // not again while a refusal is retried
    auto wanted = find([&](const Attempt& one) { return one.key == settings; });
    auto before = find(
        [&](const Attempt& one) { return may_stand_in && one.key.formats == formats && one.has_plan(); });
    const auto none = attempts.end();
    if (wanted == none) {
      // A slider that is dragged passes many values, and only the last needs its plan.
      if (before != none && find([](const Attempt& one) { return !one.has_ended(); }) != none) return *before;
      attempts.push_front({settings, std::async(std::launch::async, &State::make, this, settings).share()});
    } else {
      attempts.splice(attempts.begin(), attempts, wanted);
    }
    Attempt& latest = attempts.front();
    latest.last_call = calls;
    if (before == none || latest.has_plan()) return latest;
    if (!latest.has_ended()) return *before;
    if (latest.outcome.get().plan) return latest;
    if (before->key.cameras != settings.cameras) {
      refused = settings;
      return latest;
    }
    warnings.push_back("keeping the options before, because " + latest.outcome.get().why);
    withdraw_options(latest.key);
    return *before;
  }

  /// Goes back to the last options that had a plan for these inputs, if any did. The caller holds the lock.
  void withdraw_options(const Key& failed) {
    auto before = find([&](const Attempt& one) {
      return one.key.formats == failed.formats && one.key.cameras == failed.cameras && one.has_plan();
    });
    if (before != attempts.end() && settings.options == failed.options)
      settings.options = before->key.options;
  }

  /// A request has only the options that differ from the file's.
  void put_option(std::map<std::string, Option>& options, const std::string& option,
                  const Option& value) const {
    if (value != Option(value)) throw InputError(text("the option \"", option, "\" holds NaN"));
    auto written = description.options.find(option);
    if (written != description.options.end() && option_json(written->second) == option_json(value)) {
      options.erase(option);
    } else if (only_plan) {
      throw InputError(name + " is a plan, whose options were fixed when it was made");
    } else {
      options[option] = value;
    }
  }

  template <typename Test>
  std::list<Attempt>::iterator find(const Test& test) {
    return std::find_if(attempts.begin(), attempts.end(), test);
  }

  void forget_unneeded() {
    std::size_t position = 0;
    attempts.remove_if([&](const Attempt& one) {
      ++position;
      if (!one.has_ended()) return false;
      const Outcome& outcome = one.outcome.get();
      bool is_due = outcome.may_pass && std::chrono::steady_clock::now() - outcome.time > kRetryAfter;
      return is_due || position > kMostPlans || calls - one.last_call > kPlanPatience;
    });
  }

  const std::shared_ptr<Context> context;
  const std::string name;
  Json identity;
  std::string file;
  std::string checksum;
  Description description;
  std::optional<Plan> only_plan;  // if `name` is a plan's file
  std::atomic<bool> cancelled{false};

  std::mutex mutex;
  Key settings;
  std::optional<Key> refused;  // the last calibration that got no plan, with its formats and options
  bool background = false;
  std::size_t calls = 0;
  std::list<Attempt> attempts;  // the latest first. It is last, so that planning ends before the rest goes.
};

Pipeline::Pipeline(std::shared_ptr<Context> context, const std::string& name)
    : state_(std::make_shared<State>(std::move(context), name)) {
  for (const Description::Input& input : description().inputs) {
    if (input.kind != "image") {
      throw InputError(text(name, ": the input \"", input.name, "\" is a ", input.kind,
                            ", and from C++ a pipeline takes only images"));
    }
  }
}

Image Pipeline::operator()(const ImageView& image) const {
  if (description().outputs.size() != 1) throw InputError(state_->name + " has several outputs; call `run`");
  return std::move(plan({image.checked_format()}).run({image}).at(0)).image();
}

std::map<std::string, Output> Pipeline::run(const std::vector<Input>& inputs) const {
  std::vector<ImageFormat> formats;
  for (const Input& input : inputs) {
    const auto* view = std::get_if<ImageView>(&input);
    formats.push_back(view ? view->checked_format() : std::get<DeviceImage>(input).format);
  }
  std::map<std::string, Output> named;
  for (Output& output : plan(formats).run(inputs)) {
    Output& place = named[output.port->name];
    place = std::move(output);
  }
  return named;
}

Plan Pipeline::plan(const std::vector<ImageFormat>& formats) const {
  if (formats.size() != description().inputs.size()) {
    throw InputError(
        text(state_->name, " takes ", description().inputs.size(), " image(s), but got ", formats.size()));
  }
  if (state_->only_plan) return *state_->only_plan;
  std::vector<std::string> warnings;
  std::unique_lock lock(state_->mutex);
  Attempt& attempt = state_->choose(formats, warnings);
  attempt.last_call = state_->calls;
  bool has_warned = std::exchange(attempt.has_warned, true);
  std::shared_future<Outcome> future = attempt.outcome;
  std::optional<Key> awaited;  // the attempt itself may be forgotten meanwhile
  if (!attempt.has_plan()) awaited = attempt.key;
  lock.unlock();
  const Outcome& outcome = future.get();
  if (!has_warned) warnings.insert(warnings.end(), outcome.warnings.begin(), outcome.warnings.end());
  for (const std::string& warning : warnings) warn(warning);
  if (outcome.plan) return *outcome.plan;
  lock.lock();
  state_->withdraw_options(*awaited);
  std::rethrow_exception(outcome.failure);
}

const Description& Pipeline::description() const {
  return state_->description;
}

void Pipeline::set_camera(std::optional<Calibration> camera, std::size_t input) const {
  if (input >= description().inputs.size()) throw InputError(text(state_->name, " has no input ", input));
  std::lock_guard lock(state_->mutex);
  if (!camera) {
    state_->settings.cameras.erase(input);
    return;
  }
  check_finite("K", camera->k);
  check_finite("D", camera->d);
  check_finite("R", camera->r);
  check_finite("P", camera->p);
  state_->settings.cameras[input] = std::move(*camera);
}

void Pipeline::set_option(const std::string& name, const Option& value) const {
  std::lock_guard lock(state_->mutex);
  state_->put_option(state_->settings.options, name, value);
}

void Pipeline::set_options(const std::map<std::string, Option>& options) const {
  std::map<std::string, Option> differing;
  for (const auto& [name, value] : options) state_->put_option(differing, name, value);
  std::lock_guard lock(state_->mutex);
  state_->settings.options = std::move(differing);
}

void Pipeline::check_option(const std::string& name, const Option& value) const {
  std::map<std::string, Option> unused;
  state_->put_option(unused, name, value);
}

std::map<std::string, Option> Pipeline::options() const {
  std::lock_guard lock(state_->mutex);
  return state_->settings.options;
}

void Pipeline::set_background(bool on) const {
  std::lock_guard lock(state_->mutex);
  state_->background = on;
}

void Pipeline::cancel() const {
  state_->cancelled = true;
}

}  // namespace accel_ros
