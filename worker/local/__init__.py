"""absa on one machine: the embedded services, `absa up`, and the demo."""
