#include "run/image_model.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>
#include <utility>

#include "errors.h"

namespace skiff::tasks {
namespace {

// Joins the requests' tensors for another input, number `index` of their `others`.
void Stack(std::span<Request* const> batch, size_t index, Tensor& stacked) {
  const Tensor& first = static_cast<const ImageRequest*>(batch[0])->others[index];
  std::vector<int64_t> shape = first.shape();
  shape.at(0) = std::ssize(batch);
  stacked.Reset(first.dtype(), shape);
  auto* to = static_cast<std::byte*>(stacked.raw());
  for (const Request* request : batch) {
    static_cast<const ImageRequest*>(request)->others[index].CopyTo(to);
    to += first.bytes();
  }
}

void RunImages(Lane& lane, std::span<Request* const> requests, size_t image_input,
               const Sampling& sampling) {
  // A model that was exported for a larger batch gets the last image several times.
  std::vector<Request*> batch(requests.begin(), requests.end());
  const std::vector<int64_t>& declared = lane.session.model().inputs()[image_input].shape;
  if (!declared.empty() && declared[0] > std::ssize(batch))
    batch.resize(declared[0], requests.back());

  const auto& first = static_cast<const ImageRequest&>(*batch[0]);
  lane.inputs.resize(first.others.size() + 1);
  for (size_t i = 0; i < first.others.size(); ++i)
    Stack(batch, i, lane.inputs[i < image_input ? i : i + 1]);

  std::vector<Region> regions;
  regions.reserve(batch.size());
  for (const Request* request : batch)
    regions.push_back(static_cast<const ImageRequest*>(request)->region);
  Tensor& images = lane.inputs[image_input];
  const std::vector<int64_t> shape = {std::ssize(batch), 3, first.height, first.width};
  const Tensor& picture = first.region.picture;
  picture.on_gpu() ? images.ResetOnGpu(DType::kFloat32, shape, picture.gpu())
                   : images.Reset(DType::kFloat32, shape);
  SampleRegions(regions, sampling, images, lane.session.stream());

  const std::vector<Tensor>& outputs = lane.session.Run(lane.inputs);
  const int count = static_cast<int>(batch.size());
  for (int i = 0; i < std::ssize(requests); ++i)
    static_cast<ImageRequest*>(batch[i])->take(outputs, i, count);
}

}  // namespace

// Keeps the GPU memory of finished pictures for the next ones, since freeing it stalls the device.
struct ImageModel::Pictures {
  std::mutex mutex;
  std::list<Tensor> idle;
};

ImageModel::ImageModel(Model model, int image_input, const Sampling& sampling,
                       std::shared_ptr<Slots> slots, BatchPolicy policy)
    : batcher_(std::move(model), std::move(slots), policy,
               [=](Lane& lane, std::span<Request* const> batch) {
                 RunImages(lane, batch, image_input, sampling);
               }),
      pictures_(std::make_shared<Pictures>()) {}

std::shared_ptr<const Tensor> ImageModel::Upload(const Image& image) const {
  Check(image.width() > 0 && image.height() > 0, "the picture is empty");
  const Options& options = model().options();
  if (options.device != Device::kCuda) return std::make_shared<Tensor>(image.tensor());

  struct Loan {
    std::shared_ptr<Pictures> pool;
    std::list<Tensor> memory;
    Tensor view;  // Requests copy this, and so never count as owners of the memory.
  };
  const std::shared_ptr<Loan> loan(new Loan{pictures_}, [](Loan* ended) {
    const std::unique_ptr<Loan> owner(ended);
    const std::lock_guard lock(ended->pool->mutex);
    ended->pool->idle.splice(ended->pool->idle.begin(), ended->memory);
  });
  {
    const std::lock_guard lock(pictures_->mutex);
    std::list<Tensor>& idle = pictures_->idle;
    if (!idle.empty()) loan->memory.splice(loan->memory.end(), idle, idle.begin());
  }
  Tensor& memory = loan->memory.empty() ? loan->memory.emplace_back() : loan->memory.front();
  memory.ResetOnGpu(DType::kUInt8, image.tensor().shape(), options.gpu);
  memory.CopyFrom(image.data());
  loan->view = Tensor::BorrowOnGpu(DType::kUInt8, memory.shape(), memory.raw(), options.gpu);
  return {loan, &loan->view};
}

void ImageModel::Run(const Call& call, std::span<ImageRequest> requests) const {
  std::vector<Request*> pointers;
  pointers.reserve(requests.size());
  for (ImageRequest& request : requests) {
    request.shape = {request.height, request.width};
    request.cost = int64_t{request.height} * request.width;
    pointers.push_back(&request);
  }
  batcher_.Run(call, pointers);
}

}  // namespace skiff::tasks
