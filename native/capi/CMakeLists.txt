# libtensorflow, the C API. It finds Python when it runs, so it takes only Python's headers.
set(HEADERS ${PROJECT_SOURCE_DIR}/src/headrace/_capi/include)
set(FORWARDED c_api.h c_api_experimental.h eager/c_api.h)
list(TRANSFORM FORWARDED PREPEND ${HEADERS}/tensorflow/c/)
add_custom_command(
  OUTPUT functions.cpp
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py functions.cpp ${FORWARDED}
  DEPENDS generate.py ${FORWARDED}
  VERBATIM)

add_library(tensorflow SHARED forward.cpp guard.cpp interpreter.cpp values.cpp functions.cpp)
target_include_directories(tensorflow PRIVATE ${HEADERS})
target_include_directories(tensorflow SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(tensorflow PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
target_compile_options(tensorflow PRIVATE -O1)

set(CHECKOUT_PYTHON "")
if(HEADRACE_OUTPUT_DIR)
  set(CHECKOUT_PYTHON ${Python_EXECUTABLE})
  set_target_properties(
    tensorflow PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HEADRACE_OUTPUT_DIR}/_capi/lib)
endif()
set_source_files_properties(
  interpreter.cpp PROPERTIES COMPILE_DEFINITIONS HEADRACE_CHECKOUT_PYTHON="${CHECKOUT_PYTHON}")
install(TARGETS tensorflow LIBRARY DESTINATION headrace/_capi/lib)

# Programs linked to TensorFlow ask for these names. A wheel cannot hold links, so each is an empty
# library that loads the real one.
if(NOT APPLE)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  foreach(name tensorflow tensorflow_cc tensorflow_framework)
    add_library(${name}_2 SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
    target_link_libraries(${name}_2 PRIVATE tensorflow)
    target_link_options(${name}_2 PRIVATE -Wl,--no-as-needed
                        -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
    set_target_properties(${name}_2 PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.2
                          INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
    if(HEADRACE_OUTPUT_DIR)
      set_target_properties(
        ${name}_2 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HEADRACE_OUTPUT_DIR}/_capi/lib)
    endif()
    install(TARGETS ${name}_2 LIBRARY DESTINATION headrace/_capi/lib)
  endforeach()
endif()
