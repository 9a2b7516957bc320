"""What is asked of a fitted regression: predictions, averages, effects and its merit."""
