"""The search for worked examples."""
