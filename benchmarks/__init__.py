"""Measurements that are too slow or too noisy for tests. ``make bench`` runs those of speed."""
