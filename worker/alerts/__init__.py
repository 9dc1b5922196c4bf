"""Alerts: a jump in negative mentions, found in the counts and sent on."""
