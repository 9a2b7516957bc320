"""The questions that a fitted regression answers: predictions, averages, effects and scores."""
