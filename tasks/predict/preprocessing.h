// Follows the pre-processing steps in an exported model's file.
//
// The steps are not carried out one by one. Their resizing, cropping and padding compose into one
// Region, and their arithmetic into one Sampling, so that a device makes the image in one pass.
#pragma once

#include <memory>

#include "config.h"
#include "skiff/image.h"
#include "skiff/regions.h"

namespace skiff::tasks {

// Where a picture lies in the model's image.
struct Placement {
  // The extents of the image, padding included.
  int width = 0;
  int height = 0;
  Region region;  // Its picture is left unset.
};

class Preprocessing {
 public:
  // `config` is the whole file, from ReadConfig. A step or a setting that is unknown throws.
  explicit Preprocessing(const Setting& config);

  const Sampling& sampling() const;
  // Touches no pixels. If the file asks for a filter that Sampling lacks, the nearest one that it
  // has stands in.
  Placement Place(int picture_width, int picture_height) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace skiff::tasks
