"""The engine for a law that is given by its density."""
