"""`keepgain init promptfooconfig.yaml`: a study from the prompt, provider and tests that promptfoo runs."""
