# Joins the report page's HTML, CSS and JavaScript into one string, in the C++ file OUTPUT.
# Run as: cmake -DFOLDER=... -DOUTPUT=... -P embed_page.cmake
file(READ ${FOLDER}/page.css STYLE)
foreach(name common graph details memory roofline main)
  file(READ ${FOLDER}/${name}.js text)
  string(APPEND SCRIPT "${text}\n")
endforeach()
file(READ ${FOLDER}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT}
  "namespace plait::driver {\nextern const char* const kPage = R\"page(${page})page\";\n}\n")
