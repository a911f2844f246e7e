"""Recipes, runs, comparisons, pictures and the command line."""
