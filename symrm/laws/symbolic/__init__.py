"""Edges, atoms and closed forms of laws whose parameters are symbols."""
