"""Plants one fault in a long prompt, and measures how well it is found and mended."""
