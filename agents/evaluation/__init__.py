"""Scoring an agent."""
