"""Costs of moves: what ``Navigator`` searches, and how they are learned from routes."""
