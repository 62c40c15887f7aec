// PCL's NDT behind a C interface, for ndt.py to time. Only the resolution differs from PCL's defaults.

#include <pcl/point_types.h>
#include <pcl/registration/ndt.h>

using Point = pcl::PointXYZ;
using Cloud = pcl::PointCloud<Point>;
using Ndt = pcl::NormalDistributionsTransform<Point, Point>;

static Cloud::Ptr cloud_of(const float *xyz, int count) {
    auto cloud = pcl::make_shared<Cloud>();
    cloud->reserve(count);
    for (int i = 0; i < count; i++)
        cloud->emplace_back(xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]);
    return cloud;
}

static Ndt ndt;

extern "C" void set_map(const float *xyz, int count, float resolution) {
    ndt.setResolution(resolution);
    ndt.setInputTarget(cloud_of(xyz, count));
}

// Starts from the identity, and writes a row-major 4 x 4.
extern "C" void align(const float *xyz, int count, float *pose) {
    Cloud aligned;
    ndt.setInputSource(cloud_of(xyz, count));
    ndt.align(aligned);
    Eigen::Map<Eigen::Matrix<float, 4, 4, Eigen::RowMajor>> result(pose);
    result = ndt.getFinalTransformation();
}
