//! Tallies events into named stacks, and filters, groups and exports them.
