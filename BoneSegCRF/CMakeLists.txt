ctcrf_list_files(BoneSegCRFLib Resources)
slicerMacroBuildScriptedModule(
  NAME BoneSegCRF
  SCRIPTS BoneSegCRF.py ${scripts}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT BoneSegCRF.py)
endif()
