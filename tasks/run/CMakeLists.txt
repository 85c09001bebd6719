target_sources(skiff_tasks_objects PRIVATE batched_model.cc batcher.cc image_model.cc job.cc
  listing.cc slots.cc)
