"""What a step does: the motion table, the rules and rewards, episodes and their observations."""
