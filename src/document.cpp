#include "document.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

namespace accel_ros::detail {

namespace {

constexpr int kDocumentFormat = 1;

/// OpenCL C's numbers by NumPy's names, and their bytes.
const std::map<std::string, std::pair<std::string, std::size_t>>& scalars() {
  static const std::map<std::string, std::pair<std::string, std::size_t>> table{
      {"char", {"int8", 1}},     {"uchar", {"uint8", 1}},    {"short", {"int16", 2}},
      {"ushort", {"uint16", 2}}, {"int", {"int32", 4}},      {"uint", {"uint32", 4}},
      {"long", {"int64", 8}},    {"ulong", {"uint64", 8}},   {"half", {"float16", 2}},
      {"float", {"float32", 4}}, {"double", {"float64", 8}},
  };
  return table;
}

/// A parameter has a layout only if its type is the kernel's own. Otherwise the type's name tells it.
Parameter parameter_from(const Json& data) {
  Parameter parameter{data.at("name"), data.at("type"), data.at("space"), ""};
  std::string type;
  if (Json layout = data.value("layout", Json()); !layout.is_null()) {
    type = layout.at("type");
    parameter.lanes = layout.at("lanes");
    parameter.size = layout.at("size");
  } else {
    std::vector<std::string> words = split(parameter.type.substr(0, parameter.type.find('*')), ' ');
    type = words.at(words.size() - 1);
    if (contains(parameter.type, "unsigned ")) type = "u" + type;
    std::size_t digits = type.find_last_not_of("0123456789") + 1;
    if (digits < type.size() && scalars().count(type.substr(0, digits))) {
      parameter.lanes = std::stoul(type.substr(digits));
      type.erase(digits);
    }
  }
  if (auto scalar = scalars().find(type); scalar != scalars().end()) {
    parameter.element = scalar->second.first;
    parameter.size = scalar->second.second * (parameter.lanes == 3 ? 4 : parameter.lanes);
  } else if (type == "sampler_t" || (starts_with(type, "image") && contains(type, "_t"))) {
    parameter.element = "handle";
  }
  return parameter;
}

}  // namespace

Json read_document(const fs::path& path, const Kind& kind) {
  std::optional<std::string> data = read_file(path);
  if (!data) throw InputError(path.string() + ": cannot read it");
  auto fault = [&](const std::string& what) {
    return InputError(text(path.string(), ": the ", kind.noun, " ", what, "; ", kind.remedy));
  };
  std::size_t end = data->find('\n');
  Json head = Json::parse(data->substr(0, std::min<std::size_t>(end, 200)) + "\"\": 0}", nullptr, false);
  if (end == std::string::npos || !head.contains("format") || !head.contains("sha256")) {
    throw fault("is damaged: its first line has no format and checksum");
  }
  if (head["format"] != kDocumentFormat) {
    throw fault(text("has format ", dumped(head["format"]), ", and this accel_ros reads ", kDocumentFormat));
  }
  if (head["sha256"] != sha256(std::string_view(*data).substr(end + 1))) {
    throw fault("is damaged: its checksum does not match");
  }
  return parsing(path, kind, [&] { return Json::parse(*data); });
}

std::string dumped(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

double number_from(const Json& number) {
  const double value = number.get<double>();
  return std::abs(value) == DBL_MAX ? std::copysign(INFINITY, value) : value;
}

Json number_json(double number) {
  return std::clamp(number, -DBL_MAX, DBL_MAX);
}

std::string from_base64(const Json& encoded) {
  const auto& letters = encoded.get_ref<const std::string&>();
  std::string bytes(letters.size() / 4 * 3 + 3, '\0');
  int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                             reinterpret_cast<const unsigned char*>(letters.data()), letters.size());
  int padding = letters.size() - (letters.find_last_not_of('=') + 1);
  if (size < padding) throw std::invalid_argument("a value is not in base64");
  bytes.resize(size - padding);
  return bytes;
}

std::vector<Entry> entries_from(const Json& entries) {
  std::vector<Entry> found;
  for (const Json& data : entries) {
    Entry& entry = found.emplace_back();
    entry.name = data.at("name");
    for (const Json& argument : data.at("arguments")) entry.parameters.push_back(parameter_from(argument));
    for (const Json& size : data.at("work_group_size")) entry.work_group_size.push_back(size);
    if (Json symbol = data.value("symbol", Json()); !symbol.is_null()) entry.symbol = symbol;
  }
  return found;
}

Binary binary_from(const Json& program) {
  return {from_base64(program.at("code")), program.at("kind"), entries_from(program.at("entries"))};
}

Calibration calibration_from(const Json& fields) {
  Calibration camera;
  fields.at("width").get_to(camera.width);
  fields.at("height").get_to(camera.height);
  fields.at("k").get_to(camera.k);
  fields.at("d").get_to(camera.d);
  fields.at("r").get_to(camera.r);
  fields.at("p").get_to(camera.p);
  fields.at("model").get_to(camera.model);
  fields.at("binning").get_to(camera.binning);
  fields.at("roi").get_to(camera.roi);
  fields.at("do_rectify").get_to(camera.do_rectify);
  return camera;
}

Json calibration_json(const Calibration& camera) {
  const auto& k = camera.k;
  const Calibration zeros;
  Json fields;
  fields["width"] = camera.width;
  fields["height"] = camera.height;
  fields["k"] = camera.k;
  fields["d"] = camera.d;
  fields["r"] = camera.r;
  fields["p"] = camera.p;
  // As Python reads a calibration's file, so that the request equals a stored plan's.
  if (camera.r == zeros.r) fields["r"] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
  if (camera.p == zeros.p) fields["p"] = {k[0], k[1], k[2], 0, k[3], k[4], k[5], 0, k[6], k[7], k[8], 0};
  fields["model"] = camera.model;
  fields["binning"] = std::array{std::max(camera.binning[0], 1u), std::max(camera.binning[1], 1u)};
  fields["roi"] = camera.roi;
  fields["do_rectify"] = camera.do_rectify;
  return fields;
}

}  // namespace accel_ros::detail
