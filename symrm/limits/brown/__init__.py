"""Brown measures: the limits of complex spectra."""
