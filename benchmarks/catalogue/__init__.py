"""A catalogue that turns over, a large one, and the budget for its long tail."""
