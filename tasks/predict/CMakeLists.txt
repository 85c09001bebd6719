target_sources(skiff_tasks_objects PRIVATE
  classifier.cc detector.cc feeds.cc heads.cc image_inputs.cc instances.cc segmenter.cc task.cc)
