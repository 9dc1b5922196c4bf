"""absa on one machine: the embedded services, and the demo."""
