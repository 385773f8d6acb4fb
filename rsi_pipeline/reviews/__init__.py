"""People's reviews of scores, and how far the judges agree with them."""
