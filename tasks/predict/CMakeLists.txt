target_sources(skiff_tasks_objects PRIVATE
  canvas.cc classifier.cc detector.cc feeds.cc heads.cc image_inputs.cc instances.cc
  preprocessing.cc recipe.cc resize.cc segmenter.cc steps.cc task.cc)
