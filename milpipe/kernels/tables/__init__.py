"""The label-free tables that kernels and learners are made from, and where their values come from."""
