"""The architectures. Each implements `base.Cnn`, and is listed in `registry`."""
