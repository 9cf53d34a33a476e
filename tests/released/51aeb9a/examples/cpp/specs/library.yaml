library: losses
