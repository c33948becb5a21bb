"""Memories that choose the samples that a step learns from, or answers by."""
