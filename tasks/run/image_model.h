// A model whose first input is a batch of images, which are sampled from pictures on its device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "run/batcher.h"
#include "skiff/image.h"
#include "skiff/regions.h"

namespace skiff::tasks {

struct ImageRequest : Request {
  Region region;  // Its picture comes from ImageModel::Upload.
  // The extents of the image, padding included.
  int width = 0;
  int height = 0;
  // The model's other inputs in its order, in host memory, each with a first axis of 1.
  std::vector<Tensor> others;
  // Takes this request's part, number `index` of `count`, out of the batch's outputs. They are in
  // host memory. The device may be waiting, so long work belongs after Run.
  std::function<void(const std::vector<Tensor>& outputs, int index, int count)> take;
};

class ImageModel {
 public:
  // `image_input` is the position of the images among the inputs. A request costs its pixels.
  ImageModel(Model model, int image_input, const Sampling& sampling, std::shared_ptr<Slots> slots,
             BatchPolicy policy);

  const Model& model() const { return batcher_.model(); }

  // Puts a picture where this model samples it. The result also serves other models on the device.
  std::shared_ptr<const Tensor> Upload(const Image& image) const;
  void Run(const Call& call, std::span<ImageRequest> requests) const;

 private:
  struct Pictures;

  Batcher batcher_;
  std::shared_ptr<Pictures> pictures_;
};

}  // namespace skiff::tasks
