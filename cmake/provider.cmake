# The execution provider for ONNX Runtime, which is built if its headers are there. It does not link
# ONNX Runtime: whichever one loads it passes a table of its functions.
set(user_cache $ENV{XDG_CACHE_HOME})
if(NOT user_cache)
  set(user_cache $ENV{HOME}/.cache)
endif()
set(fetched_onnxruntime ${user_cache}/plait-dev/onnxruntime)
# This one came with 1.24, the oldest release that will do.
find_path(ONNXRUNTIME_HEADERS onnxruntime_env_config_keys.h
  HINTS ${fetched_onnxruntime}/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_HEADERS)
  message(STATUS "No ONNX Runtime headers (`make provider-headers`): leaving out the provider")
  return()
endif()

file(GLOB provider_sources CONFIGURE_DEPENDS src/provider/*.cpp)
add_library(plait_provider MODULE ${provider_sources})
target_include_directories(plait_provider PRIVATE src)
target_include_directories(plait_provider SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(plait_provider PRIVATE plait fmt::fmt)
# Unregistering it must not unload plait, whose threads' destructors may be yet to run.
target_link_options(plait_provider PRIVATE LINKER:--no-undefined,-z,nodelete)
set_target_properties(plait_provider PROPERTIES INSTALL_RPATH $ORIGIN)
