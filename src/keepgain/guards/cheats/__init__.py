"""Signs that a gain holds only in the benchmark. Unlike a guard's refusal, they are flags for a person to look at."""
