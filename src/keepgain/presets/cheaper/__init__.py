"""A study of cost: the cheapest prompt, effort and model that are shown to lose little of the score."""
