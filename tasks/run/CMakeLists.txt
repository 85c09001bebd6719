target_sources(skiff_tasks_objects PRIVATE batcher.cc image_model.cc slots.cc)
