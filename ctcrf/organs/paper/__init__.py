"""The models as published: alignment, coded features, logistic regression, the CRF and the CRF-MRF."""
