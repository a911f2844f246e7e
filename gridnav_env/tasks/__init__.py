"""Drawing tasks: a map of the right split, then a start and a goal."""
