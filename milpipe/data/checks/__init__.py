"""Checks that keep an estimate honest: related bags, and features that give the label away."""
