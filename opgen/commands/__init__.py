"""What the command line and `opgen.load` do with the layers below."""
