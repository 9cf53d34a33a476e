"""What a library means, frozen. Nothing here knows YAML or any target language."""
