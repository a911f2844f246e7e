"""Agents on disk."""
