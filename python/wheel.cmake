# What the wheel holds besides the Python files: the binaries, and the licences of what is in them.
target_sources(plait PRIVATE older_glibc.cpp)
set_target_properties(plait_command PROPERTIES INSTALL_RPATH $ORIGIN/..)
install(TARGETS plait plait_python plait_command
  LIBRARY DESTINATION plait RUNTIME DESTINATION plait/bin)
if(TARGET plait_provider)
  install(TARGETS plait_provider LIBRARY DESTINATION plait)
endif()

# The texts are those that came with the copies in use. Off Debian, they are not where this looks:
# such a wheel serves the machine that built it, and tools/check_wheel.py refuses it.
execute_process(OUTPUT_VARIABLE nanobind_licence OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND ${Python_EXECUTABLE} -c "from importlib.metadata import files
print(next(file.locate() for file in files('nanobind') if file.name == 'LICENSE'))")

function(install_licence name file)
  install(FILES ${file} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled RENAME ${name}.txt
    OPTIONAL)
endfunction()

install_licence(CLI11 /usr/share/doc/libcli11-dev/copyright)
install_licence(fmt /usr/share/doc/libfmt-dev/copyright)
install_licence(LLVM /usr/share/doc/llvm-19-dev/copyright)
install_licence(minizip /usr/share/doc/libminizip-dev/copyright)
install_licence(nlohmann-json /usr/share/doc/nlohmann-json3-dev/copyright)
install_licence(onnxruntime ${fetched_onnxruntime}/LICENSE)  # For the code in its headers.
install_licence(protozero /usr/share/doc/libprotozero-dev/copyright)
install_licence(utfcpp /usr/share/doc/libutfcpp-dev/copyright)
install_licence(xxHash /usr/share/doc/libxxhash-dev/copyright)
install_licence(zstd /usr/share/doc/libzstd-dev/copyright)
install_licence(BSD /usr/share/common-licenses/BSD)  # LLVM's names it, for its regular expressions.
install_licence(nanobind "${nanobind_licence}")

# nanobind includes this library, whose licence is only the comment that opens its header.
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
string(REGEX REPLACE "#ifndef.*" "" opening "${header}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt "${opening}")
install_licence(robin-map ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt)
