cmake_minimum_required(VERSION 3.20.6...3.28)

project(CTCRF)

# Slicer's packaging needs addresses on the web, so they follow from where the repository is published.
execute_process(
  COMMAND git config --get remote.origin.url
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  OUTPUT_VARIABLE origin
  OUTPUT_STRIP_TRAILING_WHITESPACE
  )
string(REGEX REPLACE "\\.git$" "" EXTENSION_HOMEPAGE "${origin}")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The ctcrf developers")
set(EXTENSION_DESCRIPTION "Segments bone and abdominal organs in CT in seconds, without a GPU, and learns from your corrections. Also makes bone-aware PET attenuation maps. For research use only.")
set(EXTENSION_ICONURL "${EXTENSION_HOMEPAGE}/raw/HEAD/Resources/CTCRF.png")
set(EXTENSION_SCREENSHOTURLS "${EXTENSION_HOMEPAGE}/raw/HEAD/Resources/Screenshots/bone-result.png ${EXTENSION_HOMEPAGE}/raw/HEAD/Resources/Screenshots/organs-correct.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Only listed files ship, so list them from the tree: `scripts` and `resources` under the given folders.
macro(ctcrf_list_files)
  set(patterns ${ARGN})
  list(TRANSFORM patterns APPEND "/*")
  file(GLOB_RECURSE resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  list(FILTER resources EXCLUDE REGEX "__pycache__|(^|/)\\.")
  set(scripts ${resources})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
endmacro()

add_subdirectory(BoneSegCRF)
add_subdirectory(AbdominalOrganCRF)

# The library and the shared package go beside the modules. The worker's requirements are in pyproject.toml.
ctcrf_list_files(ctcrf CTCRFSlicer)
slicerMacroBuildScriptedModule(NAME CTCRFShared SCRIPTS ${scripts} RESOURCES ${resources} pyproject.toml LICENSE)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
