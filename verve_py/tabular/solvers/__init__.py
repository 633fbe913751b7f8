"""Dynamic-programming solvers for finite MDPs, with proved error bounds."""
