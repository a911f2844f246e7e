"""The exact solvers. They teach and they score; no agent consults them when it acts."""
