"""Pure statistics: given the samples so far, ask for another or give the verdict."""
