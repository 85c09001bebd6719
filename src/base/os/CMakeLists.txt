# The platform layer. It depends on nothing else of Skiff, so each library and program that needs it
# links its own copy.
add_library(skiff_os STATIC cpu.cc)
target_include_directories(skiff_os PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(skiff_os SYSTEM PRIVATE ${CPUINFO_INCLUDE_DIR})
target_link_libraries(skiff_os PRIVATE ${CPUINFO_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

set(parts clock.cc cpu.cc file.cc folders.cc library.cc memory.cc path.cc terminal.cc threads.cc)
if(WIN32)
  list(TRANSFORM parts PREPEND windows/)
  target_link_libraries(skiff_os PRIVATE api-ms-win-core-synch-l1-2-0)
else()
  list(TRANSFORM parts PREPEND posix/)
endif()
target_sources(skiff_os PRIVATE ${parts})
