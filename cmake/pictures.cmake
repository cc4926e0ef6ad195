# The modules that read TIFF, AVIF and HEIC, and the one that draws labels in any script.

find_package(PkgConfig)

set(picture_modules)
macro(junco_picture_module name purpose library package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(JUNCO_${name} IMPORTED_TARGET ${library})
  endif()
  if(JUNCO_${name}_FOUND)
    add_library(junco_${name} MODULE src/media/modules/${name}.cpp)
    target_link_libraries(junco_${name} PRIVATE junco_options junco_headers junco_support PkgConfig::JUNCO_${name})
    # clang leaves the sanitizers' runtime to the program.
    if(NOT JUNCO_SANITIZERS)
      target_link_options(junco_${name} PRIVATE LINKER:--no-undefined)
    endif()
    list(APPEND picture_modules ${name})
  else()
    message(WARNING "Junco is built without ${purpose}, which needs ${library}: ${package} and pkgconf")
  endif()
endmacro()

junco_picture_module(tiff TIFF libtiff-4>=4.3 libtiff-dev)
junco_picture_module(avif AVIF libavif>=0.9.3 libavif-dev)
junco_picture_module(heif HEIC libheif>=1.12 libheif-dev)
junco_picture_module(text "text shaping" pangocairo libpango1.0-dev)

# libavif 1.0 changed its structs and its soname, so a wheel has a second module, built against its headers alone.
set(JUNCO_AVIF_16_HEADERS "" CACHE PATH "A folder with the headers of libavif 1.0, to build for as well as the system's")
if(JUNCO_AVIF_16_HEADERS)
  # This empty library only gives the module the soname to ask for.
  file(CONFIGURE OUTPUT avif_stub/empty.cpp CONTENT "")
  add_library(junco_avif_stub SHARED EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/avif_stub/empty.cpp)
  set_target_properties(junco_avif_stub PROPERTIES OUTPUT_NAME avif SUFFIX .so.16 LIBRARY_OUTPUT_DIRECTORY avif_stub)
  add_library(junco_avif_16 MODULE src/media/modules/avif.cpp)
  set_target_properties(junco_avif_16 PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  target_compile_definitions(junco_avif_16 PRIVATE junco_avif_module=junco_avif_16_module)
  target_include_directories(junco_avif_16 PRIVATE ${JUNCO_AVIF_16_HEADERS})
  target_link_libraries(junco_avif_16 PRIVATE junco_options junco_headers junco_support junco_avif_stub)
  target_link_options(junco_avif_16 PRIVATE LINKER:--no-as-needed)
  list(APPEND picture_modules avif_16)
endif()

junco_uses_modules(junco_media ${picture_modules})
