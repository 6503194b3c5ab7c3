"""Trying a case again: stage by stage, or made simpler, with any witness. Findings and triage rest on it."""
