"""Pencils: read off an expression, reduced and verified."""
