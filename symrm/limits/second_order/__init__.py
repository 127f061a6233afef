"""Second order: the normal law of Tr A about size·limit, with its mean shift and its covariance."""
