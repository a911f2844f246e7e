"""Recurrences, each as a readable torch definition and a CPU kernel that a test ties to it."""
