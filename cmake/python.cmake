# The Python package's extension modules.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
# Two modules on one core, so that a program that only runs tensors never loads the codecs.
# From Python 3.12, nanobind can keep to the stable ABI, so that one wheel serves every later version.
if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(_junco ${abi} NB_SUPPRESS_WARNINGS src/python/module.cpp src/python/devices.cpp
  src/litert/interpreter.cpp src/media/output_files.cpp)
target_compile_definitions(_junco PRIVATE JUNCO_VERSION="${PROJECT_VERSION}")
target_link_libraries(_junco PRIVATE junco_core junco_support junco_options junco_headers)
nanobind_add_module(_vision ${abi} NB_SUPPRESS_WARNINGS src/python/vision.cpp src/python/media.cpp
  src/python/jobs.cpp src/python/task_options.cpp)
target_link_libraries(_vision PRIVATE junco_media_objects junco_vision_objects junco_core junco_support)
junco_uses_modules(_vision video ${picture_modules})
