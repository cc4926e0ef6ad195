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
junco_uses_modules(junco_media ${picture_modules})
