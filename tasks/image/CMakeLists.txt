target_sources(skiff_tasks_objects PRIVATE
  bmp.cc document.cc draw.cc exif.cc font.cc image.cc jpeg.cc painter.cc pdf.cc pdfium.cc
  pdfium_turn.cc png.cc png_writer.cc source.cc tiff.cc webp.cc)
set_source_files_properties(font.cc TARGET_DIRECTORY skiff_tasks_objects
  PROPERTIES COMPILE_OPTIONS "${gnu_flag}-isystem;${gnu_flag}${STB_INCLUDE_DIR}")
target_link_libraries(skiff_tasks_objects PUBLIC skiff_image_libraries)
# Their loops over a row's bytes are left to the compiler to vectorise.
set_source_files_properties(image.cc png.cc png_writer.cc TARGET_DIRECTORY skiff_tasks_objects
  PROPERTIES COMPILE_OPTIONS ${gnu_flag}-ftree-vectorize)

# It is loaded at run time, from beside the library.
set(SKIFF_PDFIUM "" CACHE FILEPATH "A libpdfium.so to copy and to install with the task library")
if(SKIFF_PDFIUM)
  set(pdfium ${CMAKE_SHARED_LIBRARY_PREFIX}pdfium${CMAKE_SHARED_LIBRARY_SUFFIX})
  configure_file(${SKIFF_PDFIUM} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${pdfium} COPYONLY)
  install(FILES ${SKIFF_PDFIUM} DESTINATION ${SKIFF_MODULE_FOLDER} RENAME ${pdfium})
endif()
