"""`opgen diff`: what a change to the specs means for callers."""
