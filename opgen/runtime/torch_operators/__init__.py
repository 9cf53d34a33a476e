"""The operators as torch's own, through `torch.library`. Every module here imports torch."""
