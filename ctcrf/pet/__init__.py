"""Bone-aware attenuation correction of PET. `correction.correct_attenuation` is the entrance."""
