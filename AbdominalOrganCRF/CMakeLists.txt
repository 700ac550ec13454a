ctcrf_list_files(AbdominalOrganCRFLib Resources)
slicerMacroBuildScriptedModule(
  NAME AbdominalOrganCRF
  SCRIPTS AbdominalOrganCRF.py ${scripts}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT AbdominalOrganCRF.py)
endif()
