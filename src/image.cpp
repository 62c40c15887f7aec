// The encodings and their limits are those of accel_ros/geometry/encoding.py.
#include "accel_ros/image.hpp"

#include <map>
#include <tuple>

#include "accel_ros/error.hpp"
#include "text.hpp"

namespace accel_ros {

using namespace detail;

namespace {

constexpr std::size_t kMaxSide = 32'768;
constexpr std::size_t kMaxElements = 1 << 30;  // kernels index with 32-bit integers

struct Encoding {
  std::size_t element_size;
  std::size_t channels;
  std::size_t rows_for_two = 2;  // rows in all, for two rows of pixels
  bool even_width = false;
};

std::map<std::string, Encoding> all_encodings() {
  std::map<std::string, Encoding> found{
      {"nv12", {1, 1, 3, true}}, {"nv21", {1, 1, 3, true}}, {"nv24", {1, 1, 6}}};
  for (const char* name : {"yuv422", "uyvy", "yuv422_yuy2", "yuyv"}) found[name] = {1, 2, 2, true};
  const std::pair<std::string, std::size_t> colours[] = {
      {"mono", 1},       {"rgb", 3},        {"bgr", 3},        {"rgba", 4},      {"bgra", 4},
      {"bayer_rggb", 1}, {"bayer_bggr", 1}, {"bayer_gbrg", 1}, {"bayer_grbg", 1}};
  for (const auto& [name, channels] : colours) {
    found[name + "8"] = {1, channels};
    found[name + "16"] = {2, channels};
  }
  for (std::string depth : {"8U", "8S", "16U", "16S", "32S", "32F", "64F"}) {
    std::size_t size = std::stoul(depth) / 8;
    found[depth + "C"] = {size, 1};
    for (std::size_t channels = 1; channels <= 4; ++channels)
      found[text(depth, "C", channels)] = {size, channels};
  }
  return found;
}

const Encoding& checked(const ImageFormat& format) {
  static const auto& known = *new std::map(all_encodings());  // a node's thread may outlast the statics
  const auto& [width, height, name] = format;
  auto found = known.find(name);
  if (found == known.end()) throw InputError(text("unknown encoding \"", name, "\""));
  const Encoding& encoding = found->second;
  if (width < 1 || height < 1) throw InputError(text("the image is empty: ", width, "x", height));
  if (width > kMaxSide || height > kMaxSide ||
      width * height * encoding.rows_for_two / 2 * encoding.channels > kMaxElements) {
    throw InputError(text(width, "x", height, " is past the limit of ", kMaxSide, " a side and 2^30 values"));
  }
  if (encoding.even_width && width % 2) throw InputError(text(name, " needs an even width, not ", width));
  if (height * encoding.rows_for_two % 2) throw InputError(text(name, " needs an even height, not ", height));
  return encoding;
}

}  // namespace

bool Calibration::operator==(const Calibration& other) const {
  auto fields = [](const Calibration& c) {
    return std::tie(c.width, c.height, c.k, c.d, c.r, c.p, c.model, c.binning, c.roi, c.do_rectify);
  };
  return fields(*this) == fields(other);
}

std::size_t ImageFormat::element_size() const {
  return checked(*this).element_size;
}

std::size_t ImageFormat::row_bytes() const {
  const Encoding& known = checked(*this);
  return width * known.channels * known.element_size;
}

std::size_t ImageFormat::rows() const {
  return height * checked(*this).rows_for_two / 2;
}

std::string ImageFormat::str() const {
  return text(width, "x", height, ":", encoding);
}

bool ImageFormat::operator==(const ImageFormat& other) const {
  return width == other.width && height == other.height && encoding == other.encoding;
}

ImageFormat ImageView::checked_format() const {
  ImageFormat format{width, height, encoding};
  std::size_t row = format.row_bytes();
  std::size_t rows = format.rows();
  if (step < row || step > UINT32_MAX) {
    throw InputError(text("step is ", step, ", but a row of ", format.str(), " takes ", row, " bytes"));
  }
  std::size_t given = data ? nbytes.value_or(step * rows) : 0;
  if (given < step * (rows - 1) + row) {
    throw InputError(text("the data is too short: ", given, " bytes, but ", format.str(), " with step ", step,
                          " takes ", step * rows));
  }
  return format;
}

}  // namespace accel_ros
