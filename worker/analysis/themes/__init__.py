"""Groups what posts say into themes, and finds those that rose."""
