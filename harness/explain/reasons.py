"""The reasons that are the same for every model. A summary puts the `FOLLOWERS` of another reason last."""

LEFT_OUT = "It is a custom operator that TFLite has no kernel for, so it was left out. Its readers got seeded values."
NEVER_PLACED = "The model failed before any node was delegated."
UNPACKS_WEIGHTS = "It unpacks float16 weights, which the delegate takes over only when it takes the whole graph."
WITH_THE_REST = "The model has float16 weights, so the delegate takes nothing once the driver declines one node."

FOLLOWERS = (NEVER_PLACED, UNPACKS_WEIGHTS, WITH_THE_REST)
