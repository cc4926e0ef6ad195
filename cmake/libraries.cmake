# The core, which needs only cpuinfo and the C and C++ runtimes; TensorFlow's files; the vision tasks; image files
# and drawing; and video.
# Their objects go into shared libraries for users' programs, and straight into the command and the tests.

set(generated ${PROJECT_BINARY_DIR}/generated)

# Generates NAME_generated.h from the first schema, which may include the others.
function(junco_generate name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  list(GET ARGN 0 schema)
  add_custom_command(
    OUTPUT ${generated}/${name}_generated.h
    COMMAND ${JUNCO_FLATC} --cpp --scoped-enums --gen-all --no-warnings -o ${generated} ${schema}
    DEPENDS ${ARGN})
endfunction()

# Adds the library junco_NAME, which users know as junco::NAME.
function(junco_add_library name file)
  if(JUNCO_STATIC)
    add_library(junco_${name} STATIC ${ARGN})
    add_library(junco::${name} ALIAS junco_${name})
    target_compile_definitions(junco_${name} INTERFACE JUNCO_STATIC)
  else()
    add_library(junco_${name} SHARED ${ARGN})
  endif()
  set_target_properties(junco_${name} PROPERTIES OUTPUT_NAME ${file} EXPORT_NAME ${name})
  if(NOT SKBUILD)
    # A wheel cannot hold the links that versions need.
    set_target_properties(junco_${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  endif()
  target_link_libraries(junco INTERFACE junco_${name})
endfunction()

# Makes a library that programs load export only its C functions, which `map` lists for an ELF linker. Elsewhere the
# static core's symbols are hidden already.
function(junco_export_only target map)
  if(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  elseif(APPLE)
    target_link_options(${target} PRIVATE LINKER:-dead_strip)
  else()
    target_link_options(${target} PRIVATE LINKER:--version-script,${map} LINKER:--no-undefined)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
  endif()
endfunction()

# A module is looked for in the run path of whatever holds the code that loads it.
function(junco_uses_modules target)
  set_target_properties(${target} PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
  foreach(module ${ARGN})
    if(TARGET junco_${module})
      add_dependencies(${target} junco_${module})
    endif()
  endforeach()
endfunction()

# To make room for the run path that it installs, CMake pads the build's with empty entries. The loader takes those for
# the current folder, and `./run` works in the user's. So the presets' builds get the installed run path at once.
function(junco_keep_run_path target)
  cmake_path(GET PROJECT_BINARY_DIR PARENT_PATH parent)
  if(parent STREQUAL "${PROJECT_SOURCE_DIR}/build")
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
endfunction()

set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/junco $ORIGIN/../${CMAKE_INSTALL_LIBDIR}/junco)
add_library(junco INTERFACE)
add_library(junco::junco ALIAS junco)

# Internal helpers. The core does not export them, so it and every library, module or program beside it links a copy of
# those that it uses. They are compiled file by file, so that the linker can leave out the rest. State that must exist
# once in a process, such as fork.cpp's, belongs in the core instead.
set(support_sources
  base/buffer base/dtype base/fail base/file_bytes base/image base/resource_budget base/shape base/strings
  platform/file)
# src/platform has a folder for each family of systems. The first one here implements the helpers.
if(WIN32)
  set(systems windows)
  list(APPEND support_sources platform/windows/errors platform/windows/paths)
elseif(APPLE)
  set(systems posix macos)
  list(APPEND support_sources platform/macos/remapping)
else()
  set(systems posix linux)
  list(APPEND support_sources platform/linux/remapping)
endif()
list(GET systems 0 family)
foreach(helper atomic_file folders mapped_file pages process shared_library)
  list(APPEND support_sources platform/${family}/${helper})
endforeach()
# Only the media library and the command use these.
set(media_support_sources descriptors interrupts pipe)
if(NOT JUNCO_STATIC)
  list(TRANSFORM media_support_sources PREPEND platform/linux/ OUTPUT_VARIABLE helpers)
  list(APPEND support_sources ${helpers})
endif()
list(TRANSFORM support_sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
add_library(junco_support STATIC ${support_sources})
target_link_libraries(junco_support PRIVATE junco_options junco_headers ${CMAKE_DL_LIBS})
if(WIN32)
  target_link_libraries(junco_support PRIVATE api-ms-win-core-synch-l1-2-0)
endif()

junco_generate(tflite src/formats/tflite/tflite.fbs src/formats/tflite/options.fbs)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/platform/*.cpp src/base/*.cpp src/graph/*.cpp src/ops/*.cpp src/formats/*.cpp src/passes/*.cpp src/quantize/*.cpp
  src/backends/*.cpp src/runtime/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "_kernels\\.cpp$")
set(other_systems linux macos posix windows)
list(REMOVE_ITEM other_systems ${systems})
list(JOIN other_systems "|" other_systems)
list(JOIN media_support_sources "|" media_helpers)
list(FILTER core_sources EXCLUDE REGEX "/src/platform/((${other_systems})/|linux/(${media_helpers})\\.cpp)")
list(REMOVE_ITEM core_sources ${support_sources})
if(JUNCO_VULKAN)
  include(cmake/shaders.cmake)
  list(FILTER core_sources EXCLUDE REGEX "/src/backends/vulkan/absent")
else()
  list(FILTER core_sources EXCLUDE REGEX "/src/backends/vulkan/")
  list(APPEND core_sources src/backends/vulkan/absent.cpp)
endif()
# Much of the core runs once for each node of a graph, and never for each element of a tensor. That part is compiled for
# size, unless the build is for debugging. It is linked last, so that inline functions come from the faster objects.
set(setup_paths
  backends/accelerator formats/tflite/external_buffers
  backends/delegate/ backends/nnapi/ backends/vulkan/ backends/cpu/half_precision platform/cores platform/linux/cores
  formats/attachments formats/declared_shapes formats/find_model formats/litertlm/ formats/onnx/ formats/tensorflow/
  formats/tflite/builtins formats/tflite/flex_operators formats/tflite/import formats/tflite/legalize formats/tflite/op
  formats/tflite/.*_writer quantize/op_rules quantize/prepare quantize/quantize
  runtime/arena_layout runtime/bindings runtime/calibration runtime/convert runtime/device runtime/io_lookup
  runtime/memory_plan runtime/model runtime/precision runtime/stem passes/fold_padding passes/merge_split_convs
  passes/eliminate_copies passes/passes runtime/basic_engine formats/registry formats/companion_file
  passes/absorb_projections passes/cancel_transposes passes/fuse_ passes/group_variable_ops passes/hoist_
  passes/simplify_softmax_guards passes/split_batch passes/static_shapes passes/trace_view)
list(JOIN setup_paths "|" setup_pattern)
set(setup_pattern "/src/(${setup_pattern})")
set(setup_sources ${core_sources})
list(FILTER setup_sources INCLUDE REGEX ${setup_pattern})
list(FILTER core_sources EXCLUDE REGEX ${setup_pattern})
set_source_files_properties(src/runtime/device_timing.cpp PROPERTIES COMPILE_DEFINITIONS JUNCO_VERSION="${PROJECT_VERSION}")
add_custom_target(junco_schemas DEPENDS ${generated}/tflite_generated.h)
add_library(junco_objects OBJECT ${core_sources})
add_library(junco_setup_objects OBJECT ${setup_sources} ${shader_files})
foreach(objects junco_objects junco_setup_objects)
  add_dependencies(${objects} junco_schemas)
  target_include_directories(${objects} SYSTEM PRIVATE ${generated})
  target_link_libraries(${objects} PRIVATE junco_options junco_headers junco_core_needs)
  junco_compile_by_folder(${objects})
endforeach()
if(CMAKE_CXX_FLAGS_RELEASE MATCHES -O3)
  target_compile_options(junco_setup_objects PRIVATE $<$<CONFIG:Release>:-Os -ffunction-sections>)
  # The rest has loops that must vectorise, but gains nothing from inlining the standard library's larger functions.
  set(less_code --param=max-inline-insns-single=70 -fno-ipa-cp-clone -fno-reorder-blocks-and-partition -fno-split-paths
    -fno-split-loops -fno-version-loops-for-strides -falign-jumps=1)
  target_compile_options(junco_objects PRIVATE $<$<CONFIG:Release>:-ffunction-sections>
    "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:${less_code}>")
endif()
set(core_objects $<TARGET_OBJECTS:junco_objects> ${JUNCO_KERNEL_OBJECTS} $<TARGET_OBJECTS:junco_setup_objects>)
junco_add_library(core junco ${core_objects})
add_library(junco_static STATIC ${core_objects})
foreach(library junco_core junco_static)
  target_compile_features(${library} PUBLIC cxx_std_20)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE junco_core_needs Threads::Threads junco_support)
endforeach()
# The core calls its own exported functions directly, which spares their stubs and relocations.
target_link_options(junco_core PRIVATE LINKER:--gc-sections $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
# Packed relocations take a fiftieth of the space. They need glibc 2.36, and a linker that says so, which mold 1.10 does not.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" AND NOT CMAKE_CROSSCOMPILING AND NOT JUNCO_STATIC)
  include(CheckCXXSourceRuns)
  block()
    set(CMAKE_REQUIRED_LINK_OPTIONS -pie LINKER:-z,pack-relative-relocs)
    check_cxx_source_runs("#include <features.h>
      static_assert(__GLIBC_PREREQ(2, 36));
      int main() {}" JUNCO_LOADS_PACKED_RELOCATIONS)
  endblock()
  if(JUNCO_LOADS_PACKED_RELOCATIONS)
    target_link_options(junco_core PRIVATE LINKER:-z,pack-relative-relocs)
  endif()
endif()

include(cmake/tensorflow.cmake)

if(NOT JUNCO_VISION)
  return()
endif()

junco_generate(metadata src/vision/metadata/metadata.fbs)
file(GLOB_RECURSE vision_sources CONFIGURE_DEPENDS src/vision/*.cpp)
add_library(junco_vision_objects OBJECT ${vision_sources} ${generated}/metadata_generated.h)
target_include_directories(junco_vision_objects SYSTEM PRIVATE ${generated})
target_link_libraries(junco_vision_objects PUBLIC junco_options junco_headers junco_vision_needs Threads::Threads)
junco_compile_by_folder(junco_vision_objects)
junco_add_library(vision junco_vision)
target_link_libraries(junco_vision PUBLIC junco_core PRIVATE junco_vision_objects junco_support)

if(JUNCO_STATIC)
  return()
endif()

file(GLOB media_sources CONFIGURE_DEPENDS src/media/*.cpp src/datasets/*.cpp)
add_library(junco_media_objects OBJECT ${media_sources})
set_source_files_properties(src/media/painter.cpp PROPERTIES COMPILE_DEFINITIONS JUNCO_FONT="${JUNCO_FONT}")
target_link_libraries(junco_media_objects PUBLIC junco_options junco_headers junco_media_needs junco_vision_needs Threads::Threads)
junco_compile_by_folder(junco_media_objects)
junco_add_library(media junco_media)
target_link_libraries(junco_media PUBLIC junco_vision junco_core PRIVATE junco_media_objects junco_support)

include(cmake/pictures.cmake)
include(cmake/video.cmake)
