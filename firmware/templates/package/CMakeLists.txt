# An ESP-IDF component, or else the target ${name}:
#
#     add_subdirectory(this/folder)
#     target_link_libraries(app PRIVATE ${name})

file(GLOB sources ${name}.c ${name}_dsp.S ${name}_self_test.c)

if(COMMAND idf_component_register)
  idf_component_register(SRCS $${sources} INCLUDE_DIRS .)
  target_compile_options($${COMPONENT_LIB} PRIVATE -O2)
  return()
endif()

enable_language(C ASM)
# A later export may add or drop a file, and always rewrites the header.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.h)
add_library(${name} STATIC $${sources})
target_include_directories(${name} PUBLIC .)
target_compile_options(${name} PRIVATE -O2)
if(TARGET zephyr_interface) # which holds the flags for the core
  target_link_libraries(${name} PRIVATE zephyr_interface)
endif()
