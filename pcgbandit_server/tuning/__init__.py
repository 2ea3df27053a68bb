"""The arm catalogue, priors, and the learners that choose among arms."""
