"""The images that attenuation correction makes. Importing this costs nothing."""

TITLES = {
    "bone": "Bone",
    "ct_uniform_bone": "CT with uniform bone (altered)",
    "mu_map": "Attenuation map, uniform bone",
    "mu_map_original": "Attenuation map, original CT",
    "mu_map_pet": "Attenuation map on the PET grid, uniform bone",
    "mu_map_original_pet": "Attenuation map on the PET grid, original CT",
    "pet_estimate": "PET with uniform bone (estimate)",
    "pet_change_percent": "PET change in percent (estimate)",
    "pet_corrected_relative": "Corrected PET, uniform bone (relative units)",
    "pet_corrected_relative_original": "Corrected PET, original CT (relative units)",
}
"""Title by file stem."""
DERIVED_FOLDER = "ct_uniform_bone_dicom"
"""Where the altered CT goes as a DICOM series, beside the images."""
