"""What all optimizer classes share. An optimizer itself is only a `rules.Rule`."""
