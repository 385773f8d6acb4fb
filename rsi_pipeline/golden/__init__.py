"""Cases whose right answer is known, because we broke a good original ourselves."""
