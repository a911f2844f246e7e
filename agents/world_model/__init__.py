"""A grid world's rules, as learned from experience: what each action does, and what it pays."""
