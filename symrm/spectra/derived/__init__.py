"""Spectra that are read off other spectra, with no solver: images and mixtures."""
