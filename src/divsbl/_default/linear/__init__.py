"""The linear step of expectation propagation."""
