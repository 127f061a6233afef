"""The law of an expression: its rules, and the laws that they make."""
