"""`absa doctor`: what a worker would run into, found before it does. No check leaves data behind."""
