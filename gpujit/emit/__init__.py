"""What the builders share: schedules, messages, reorders, reductions and the epilogue."""
