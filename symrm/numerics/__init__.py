"""General numerical methods, which know nothing of laws.

Each job is done once: systems in `newton/`, one variable in `scalar_roots`, and adaptive
interpolation in `panels`. A threshold is named, with its reason, at the top of its file.
"""
