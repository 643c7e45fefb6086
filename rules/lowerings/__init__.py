"""Standard operators spelled in simpler ones. Nothing here finds a fault: rules ask `context.lowering`."""
