// PCL's filters behind a C interface, for clouds.py to time. The clouds keep
// their memory between calls.

#include <pcl/filters/crop_box.h>
#include <pcl/filters/radius_outlier_removal.h>
#include <pcl/filters/voxel_grid.h>
#include <pcl/point_types.h>

using Point = pcl::PointXYZ;
using Cloud = pcl::PointCloud<Point>;

// The input, and then the result of each filter.
static Cloud::Ptr clouds[] = {
    pcl::make_shared<Cloud>(), pcl::make_shared<Cloud>(),
    pcl::make_shared<Cloud>(), pcl::make_shared<Cloud>()};

extern "C" void project(const uint16_t *depth, int width, int height,
                        float focal) {
  Cloud &cloud = *clouds[0];
  cloud.resize(width, height);
  cloud.is_dense = false;
  for (int v = 0; v < height; v++) {
    for (int u = 0; u < width; u++) {
      const int millimetres = depth[v * width + u];
      const float z = millimetres ? millimetres * 0.001f : NAN;
      cloud[v * width + u] = Point((u - width / 2) * z * (1 / focal),
                                   (v - height / 2) * z * (1 / focal), z);
    }
  }
}

extern "C" void crop(const float *low, const float *high) {
  pcl::CropBox<Point> filter;
  filter.setMin({low[0], low[1], low[2], 1});
  filter.setMax({high[0], high[1], high[2], 1});
  filter.setInputCloud(clouds[0]);
  filter.filter(*clouds[1]);
}

extern "C" void thin(float leaf) {
  pcl::VoxelGrid<Point> filter;
  filter.setLeafSize(leaf, leaf, leaf);
  filter.setInputCloud(clouds[1]);
  filter.filter(*clouds[2]);
}

extern "C" void remove_outliers(float radius, int neighbours) {
  pcl::RadiusOutlierRemoval<Point> filter;
  filter.setRadiusSearch(radius);
  filter.setMinNeighborsInRadius(neighbours);
  filter.setInputCloud(clouds[2]);
  filter.filter(*clouds[3]);
}

extern "C" int points_after(int filters) { return clouds[filters]->size(); }
