"""One function per asset: load, call a step, save."""
