# Compiles the GPU's shaders to SPIR-V, and writes shaders_generated.h, which embeds them.

file(GLOB shaders CONFIGURE_DEPENDS src/backends/vulkan/shaders/*.comp)
set(shader_files)
set(arrays)
set(entries)
foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  set(words ${generated}/${name}.spirv.inc)
  if(JUNCO_GLSLC MATCHES "glslangValidator$")
    # Ubuntu 22.04 has only the compiler that glslc wraps, which follows an #include only if the shader asks it to.
    file(GLOB sources CONFIGURE_DEPENDS src/backends/vulkan/shaders/*)
    cmake_path(GET shader PARENT_PATH folder)
    add_custom_command(
      OUTPUT ${words}
      COMMAND sed "/^#version/a #extension GL_GOOGLE_include_directive : require" ${shader} > ${generated}/${name}.comp
      COMMAND ${JUNCO_GLSLC} --target-env vulkan1.1 --quiet -I${folder} -x -o ${words} ${generated}/${name}.comp
      DEPENDS ${sources}
      VERBATIM)
  else()
    # Optimising would inline what specialisation then deletes, and double the size. The driver optimises what is left.
    add_custom_command(
      OUTPUT ${words}
      COMMAND ${JUNCO_GLSLC} --target-env=vulkan1.1 -O0 -Werror -mfmt=num -MD -MF ${words}.d -o ${words} ${shader}
      DEPENDS ${shader}
      DEPFILE ${words}.d)
  endif()
  list(APPEND shader_files ${words})
  string(APPEND arrays "constexpr uint32_t ${name}_code[] = {\n#include \"${name}.spirv.inc\"\n};\n")
  string(APPEND entries "{\"${name}\", packed_spirv<${name}_code>}, ")
endforeach()
file(CONFIGURE OUTPUT ${generated}/shaders_generated.h CONTENT "${arrays}constexpr Shader shaders[] = {${entries}};\n")
