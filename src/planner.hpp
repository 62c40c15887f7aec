// Asks `accel-ros plan`, in another process, for whatever takes a planner, a compiler or a YAML parser.
// accel_ros/planning/requests.py lists the requests and their answers.
#pragma once

#include <atomic>

#include "document.hpp"

namespace accel_ros::detail {

/// The answer, whose warnings are passed on. The process is killed once `cancelled` is true.
Json ask(const Json& request, const std::atomic<bool>* cancelled = nullptr);

/// The answer that the cache has, if no file that it was made from has changed since.
std::optional<Json> cached_answer(const Json& request);

/// A plan in `share/PACKAGE/plans` of some prefix, whose request has all the members of this one.
std::optional<Json> stored_answer(const Json& request);

/// The request that a plan's file answers, unverified; null if it is no plan.
Json request_in(const fs::path& path);

}  // namespace accel_ros::detail
