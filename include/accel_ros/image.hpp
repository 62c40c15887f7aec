// Images on the host and on a device, and a camera's calibration.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "accel_ros/array.hpp"

namespace accel_ros {

/// The fields of sensor_msgs/CameraInfo. The matrices are row-major.
struct Calibration {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::array<double, 9> k{};
  std::vector<double> d{};
  std::array<double, 9> r{};   // the identity if it is all zero
  std::array<double, 12> p{};  // [K | 0] if it is all zero
  std::string model = "plumb_bob";
  std::array<std::uint32_t, 2> binning{};
  std::array<std::uint32_t, 4> roi{};  // x, y, width, height, in unbinned pixels
  bool do_rectify = false;

  bool operator==(const Calibration& other) const;
};

struct ImageFormat {
  std::size_t width = 0;
  std::size_t height = 0;
  std::string encoding{};  // as in sensor_msgs/Image

  /// These throw an InputError for an unknown encoding, or for a size that is empty or past the limits.
  std::size_t element_size() const;  // bytes of one channel
  std::size_t row_bytes() const;
  std::size_t rows() const;  // more than `height` where the chroma lies below the luma

  std::string str() const;
  bool operator==(const ImageFormat& other) const;
};

/// Pixels that the caller owns. Rows may be padded.
struct ImageView {
  template <typename Width, typename Height, typename Step>
  ImageView(const void* pixels, Width columns, Height rows, Step row_step, std::string pixel_encoding)
      : data(pixels),
        width(static_cast<std::size_t>(columns)),
        height(static_cast<std::size_t>(rows)),
        step(static_cast<std::size_t>(row_step)),
        encoding(std::move(pixel_encoding)) {}

  const void* data;
  std::size_t width;
  std::size_t height;
  std::size_t step;  // bytes from one row to the next
  std::string encoding;
  std::optional<std::size_t> nbytes;  // how much lies at `data`, for a check
  bool big_endian = false;

  /// Throws an InputError that names the cause, unless the view is a whole image.
  ImageFormat checked_format() const;
};

/// Pixels on the host, with no padding.
struct Image {
  std::vector<std::uint8_t> data;
  std::size_t width = 0;
  std::size_t height = 0;
  std::size_t step = 0;
  std::string encoding;
  std::optional<Calibration> camera;  // if the input had one

  ImageView view() const { return {data.data(), width, height, step, encoding}; }
};

/// Pixels on a device, with no padding.
struct DeviceImage {
  Buffer pixels;
  ImageFormat format;
};

}  // namespace accel_ros
