target_sources(skiff_tasks_objects PRIVATE
  canvas.cc detector_size.cc preprocessing.cc recipe.cc resize.cc steps.cc)
