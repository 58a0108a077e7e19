"""Policies for any task: functions, trained networks and linear weights."""
