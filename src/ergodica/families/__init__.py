"""The families of response, one class each."""
