"""Learning from a teacher, and the hand-over to reinforcement learning."""
