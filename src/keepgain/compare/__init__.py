"""`compare` and `eval`: measuring versions on the engine's benches, outside any run."""
