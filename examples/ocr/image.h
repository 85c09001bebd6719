// Loads an image, and cuts regions out of it in the form that PP-OCR's models take.
#pragma once

#include <string>
#include <vector>

// A box is a parallelogram with upright sides. At x, it reaches from top + slope * x to bottom +
// slope * x.
struct Box {
  float left, top, right, bottom, slope;

  float width() const { return right - left; }
  float height() const { return bottom - top; }
};

class Image {
 public:
  // Reads a PNG or JPEG file.
  explicit Image(const std::string& path);

  Box bounds() const { return {0, 0, static_cast<float>(width_), static_cast<float>(height_), 0}; }
  // Returns the region, resized, as planes of blue, green and red that run from -1 to 1.
  std::vector<float> Planes(const Box& region, int height, int width) const;

 private:
  float Sample(float y, float x, int channel) const;

  int width_ = 0;
  int height_ = 0;
  std::vector<unsigned char> rgb_;
};
