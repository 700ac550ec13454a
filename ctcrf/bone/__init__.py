"""Bone segmentation: the supervoxel CRF of Lu et al. (WACV 2016), with a network as further evidence."""
