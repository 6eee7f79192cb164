# usage: cmake -Durl=URL -Dfile=FILE -P download.cmake
file(DOWNLOAD ${url} ${file} TLS_VERIFY ON INACTIVITY_TIMEOUT 60 STATUS status)
list(POP_FRONT status failed)
if(failed)
  message(FATAL_ERROR "${url}: ${status}")
endif()
