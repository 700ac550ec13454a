"""Abdominal organs with the 3D lattice CRF of Bhole, Morsillo and Pal (2011)."""
