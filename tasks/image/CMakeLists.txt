target_sources(skiff_tasks_objects PRIVATE
  bmp.cc document.cc exif.cc image.cc jpeg.cc pdf.cc pdfium.cc png.cc png_writer.cc source.cc
  tiff.cc webp.cc)
target_link_libraries(skiff_tasks_objects PUBLIC skiff_image_libraries ${CMAKE_DL_LIBS})
# Their loops over a row's bytes are left to the compiler to vectorise.
set_source_files_properties(image.cc png.cc png_writer.cc TARGET_DIRECTORY skiff_tasks_objects
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
