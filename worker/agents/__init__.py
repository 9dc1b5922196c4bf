"""What a worker does, each as a Faust agent or timer. worker/app.py puts them together."""
