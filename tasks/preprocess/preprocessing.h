// Follows the pre-processing steps in an exported model's file.
//
// The steps are not carried out one by one. Their resizing, cropping and padding compose into one
// Region, and their arithmetic into one Sampling, so that a device makes the image in one pass.
#pragma once

#include "config.h"
#include "preprocess/recipe.h"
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
  explicit Preprocessing(const Recipe& recipe);

  const Sampling& sampling() const { return sampling_; }
  // Touches no pixels. If the file asks for a filter that Sampling lacks, the nearest one that it
  // has stands in.
  Placement Place(int picture_width, int picture_height) const;
  // Returns what all the steps together do to a picture of this size.
  Canvas Trace(int picture_width, int picture_height) const;
  // Like Place, but with no stand-in. What one pass of Sampling cannot do is done here, and the
  // result replaces `picture`. Most files need nothing of the kind.
  Placement Prepare(Image& picture) const;

 private:
  // The moves that one pass over the pixels can make: a resize first, and padding of one colour.
  struct Pass {
    std::vector<Move> moves;
    Filter filter = Filter::kNearest;
    std::optional<Colour> fill = {};
  };

  std::vector<Pass> passes_;
  Sampling sampling_;
};

}  // namespace skiff::tasks
