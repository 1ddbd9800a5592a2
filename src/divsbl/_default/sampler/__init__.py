"""Effects on a background, by Markov chain Monte Carlo."""
